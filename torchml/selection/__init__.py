"""Splitting rows, cross-validation and search."""
