"""Exact posteriors, a file or a folder for each family."""
