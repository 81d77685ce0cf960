"""Scores that the host takes from finished predictions."""
