"""The one boosting loop, and everything decided on the host around it."""
