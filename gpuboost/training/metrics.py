"""Estimators that were pickled with a `CustomMetric` before release 0.2.0 look for it here."""

from gpuboost.metrics.requested import CustomMetric

__all__ = ["CustomMetric"]
