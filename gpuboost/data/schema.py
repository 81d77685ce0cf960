"""The path by which old pickles name `Schema`."""

from gpuboost.tables.schema import Schema

__all__ = ["Schema"]
