"""Turning features into the small integers that the grower reads."""
