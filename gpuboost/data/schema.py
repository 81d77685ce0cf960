from gpuboost.tables.schema import Schema

__all__ = ["Schema"]
