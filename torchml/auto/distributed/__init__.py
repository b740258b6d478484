"""The workflow on a table that no process holds whole."""
