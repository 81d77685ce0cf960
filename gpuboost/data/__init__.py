"""Old import paths, kept because an `OrderedTargetEncoder` that an earlier release pickled names
its classes by them."""
