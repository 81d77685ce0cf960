"""Choosing the settings that the user left at "auto"."""
