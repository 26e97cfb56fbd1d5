"""A bandit problem: its checked description, and a round's inputs, feedback and value."""
