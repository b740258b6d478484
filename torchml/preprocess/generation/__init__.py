"""Searching for features that combine two columns, and computing those that were kept."""
