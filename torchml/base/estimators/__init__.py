"""The contract of an estimator: how it reads a table, fits a batch and keeps what it learned."""
