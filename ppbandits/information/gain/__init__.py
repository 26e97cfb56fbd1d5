"""What a round tells of the optimal action, and the information ratio."""
