"""Independent Beta, Gamma and inverse-gamma priors."""
