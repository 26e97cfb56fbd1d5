"""The mean of a score or a reward, given θ."""
