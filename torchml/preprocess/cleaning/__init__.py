"""Correcting a table's cells, and finding the rows and columns not to learn from."""
