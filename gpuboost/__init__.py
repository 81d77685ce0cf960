"""Ordered gradient boosting on the GPU, with the same model on every device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpuboost.estimators.classifier import GPUBoostClassifier
    from gpuboost.estimators.encoder import OrderedTargetEncoder
    from gpuboost.estimators.precompile import precompile
    from gpuboost.estimators.ranker import GPUBoostRanker
    from gpuboost.estimators.regressor import GPUBoostRegressor
    from gpuboost.metrics.requested import CustomMetric
    from gpuboost.model.archive import ModelFileError
    from gpuboost.model.model import Model, load_model
    from gpuboost.training.callbacks import Progress, TimeLimit

__version__ = "0.2.0"

__all__ = [
    "CustomMetric",
    "GPUBoostClassifier",
    "GPUBoostRanker",
    "GPUBoostRegressor",
    "Model",
    "ModelFileError",
    "OrderedTargetEncoder",
    "Progress",
    "TimeLimit",
    "load_model",
    "precompile",
]

# Imported on first use, so that serving a model loads neither scikit-learn nor the trainer.
_HOMES = {
    "CustomMetric": "metrics.requested",
    "GPUBoostClassifier": "estimators.classifier",
    "GPUBoostRanker": "estimators.ranker",
    "GPUBoostRegressor": "estimators.regressor",
    "Model": "model.model",
    "ModelFileError": "model.archive",
    "OrderedTargetEncoder": "estimators.encoder",
    "Progress": "training.callbacks",
    "TimeLimit": "training.callbacks",
    "load_model": "model.model",
    "precompile": "estimators.precompile",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gpuboost' has no attribute {name!r}")
    return getattr(import_module(f"gpuboost.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
