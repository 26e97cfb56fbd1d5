"""A θ that can take only a few values."""
