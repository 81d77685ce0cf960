"""Parses text as numbers, dates and levels, by the same rules for frames, dicts and files."""
