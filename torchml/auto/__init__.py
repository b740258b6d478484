"""The whole workflow: from a raw table to a tuned, scored model."""
