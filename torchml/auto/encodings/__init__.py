"""The comparison of the encodings of categories."""
