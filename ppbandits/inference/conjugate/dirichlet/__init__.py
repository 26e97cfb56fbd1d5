"""Dirichlet priors on the probabilities of categories."""
