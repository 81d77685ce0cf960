"""Workers that each hold some rows, and add up what they find."""
