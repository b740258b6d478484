"""The user's own columns: as a model reads them, in bins, and as a few made-up rows."""
