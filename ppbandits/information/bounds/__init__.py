"""Bounds on regret."""
