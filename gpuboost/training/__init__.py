"""A whole fit, which starts in `fit.fit`: it checks the task, bins the tables, chooses the settings
by trials, and follows the engine while that grows the trees."""
