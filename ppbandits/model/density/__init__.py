"""Log densities: of the posterior, and of each likelihood factor."""
