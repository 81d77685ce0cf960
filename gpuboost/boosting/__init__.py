"""One round of boosting, and what it needs: losses, metrics, the plan and the state of a run."""
