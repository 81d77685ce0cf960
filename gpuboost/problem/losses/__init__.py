"""The losses: their units, start values and links. Their derivatives are in the back ends."""

from gpuboost.problem.losses.base import Loss, Units
from gpuboost.problem.losses.classes import Exponential, LogLoss, Probabilities, Savage
from gpuboost.problem.losses.given import Custom, LambdaMart
from gpuboost.problem.losses.survival import FailureTime
from gpuboost.problem.losses.values import Absolute, Gaussian, Huber, Quantile, Squared, Tweedie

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
