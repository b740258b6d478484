"""Encoding a whole table, with an encoder for each column."""
