"""Where an `OrderedTargetEncoder` that was pickled before format 3 looks for its classes."""
