"""The binned table: built once, never changed, and shared by every run of a fit."""
