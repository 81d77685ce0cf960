"""One run of boosting, from its plan to its finished trees."""
