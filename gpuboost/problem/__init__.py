"""What every run of one fit has in common: the loss, the constraints and the seed."""
