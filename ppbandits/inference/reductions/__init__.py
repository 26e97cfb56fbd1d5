"""Ways to hold many observations so that their likelihood costs little to evaluate."""
