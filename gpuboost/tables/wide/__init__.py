"""Holds the inputs that are stored as sparse rows."""
