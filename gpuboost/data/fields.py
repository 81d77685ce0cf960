"""The path by which old pickles name `Field` and `Reading`."""

from gpuboost.tables.fields import Field, Reading

__all__ = ["Field", "Reading"]
