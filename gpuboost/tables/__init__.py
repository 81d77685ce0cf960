"""From the tables that users hold to batches of numbers and category codes."""
