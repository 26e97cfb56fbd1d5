"""What every layer shares: errors, checks, labels, observations and estimates."""
