"""Logs, DataTrees, model files and saved agents."""
