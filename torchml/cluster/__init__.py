"""Finding groups of rows without a target."""
