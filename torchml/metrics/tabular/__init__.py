"""Public metrics for regression, classification, clustering and ranking."""
