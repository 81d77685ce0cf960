from gpuboost.tables.fields import Field, Reading

__all__ = ["Field", "Reading"]
