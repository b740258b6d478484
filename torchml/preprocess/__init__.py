"""Turning tables into numbers."""
