"""The model families, and tuning them by cross-validation."""
