"""Exact posteriors, one file for each family."""
