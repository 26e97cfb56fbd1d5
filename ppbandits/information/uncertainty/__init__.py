"""The entropy of the optimal action."""
