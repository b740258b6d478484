"""Building the features that a user declares."""
