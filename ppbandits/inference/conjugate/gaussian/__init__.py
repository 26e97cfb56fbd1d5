"""Linear-Gaussian models."""
