"""The public agent, over its state and atomic steps."""
