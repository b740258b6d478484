"""Public metrics for images: quality, overlap, and the samples of generative models."""
