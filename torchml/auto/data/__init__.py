"""From the rows that were given to an experiment: the task, the cleaned table and its splits."""
