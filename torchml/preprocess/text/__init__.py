"""Encoders of free text and of lists."""
