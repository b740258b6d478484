"""The arena: test error and CPU seconds on many real tables, beside other libraries."""
