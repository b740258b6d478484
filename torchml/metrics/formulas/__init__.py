"""The metrics' arithmetic on checked float64 tensors, shared by public functions and searches.

Rows are the last axis (the one before the classes, for probabilities). Leading axes broadcast,
so truth (F, 1, N) scores predictions (F, H, N). A row of weight zero is padding.
"""
