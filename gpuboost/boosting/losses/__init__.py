"""The losses: their units, start values and links. Their derivatives are in the back ends."""

from gpuboost.boosting.losses.base import Loss, Units
from gpuboost.boosting.losses.classes import Exponential, LogLoss, Probabilities, Savage
from gpuboost.boosting.losses.given import Custom, LambdaMart
from gpuboost.boosting.losses.survival import FailureTime
from gpuboost.boosting.losses.values import Absolute, Gaussian, Huber, Quantile, Squared, Tweedie

__all__ = [
    "Absolute",
    "Custom",
    "Exponential",
    "FailureTime",
    "Gaussian",
    "Huber",
    "LambdaMart",
    "LogLoss",
    "Loss",
    "Probabilities",
    "Quantile",
    "Savage",
    "Squared",
    "Tweedie",
    "Units",
]
