"""Which training rows are held out, and why."""
