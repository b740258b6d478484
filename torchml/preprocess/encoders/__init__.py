"""Encoders of categories and numbers, and the base classes of every encoder."""
