"""What is in a table and what is wrong with it, as plain data."""
