"""What text means, whether a frame, a dict or a file holds it. No other package reads text."""
