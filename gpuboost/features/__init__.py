"""What trees may split on: one family a file, and the pool in which candidates compete."""
