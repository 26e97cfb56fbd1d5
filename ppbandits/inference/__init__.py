"""Engines keep the posterior of θ up to date. Arrays go in, and arrays come out."""
