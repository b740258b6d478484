"""Whether a model still holds on new rows: scores beside those at fit, and drift."""
