"""Public metrics for language models and translations."""
