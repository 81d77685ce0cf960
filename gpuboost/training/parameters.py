"""Checks an estimator's parameters, once, and puts them in the form that training reads."""

import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from gpuboost import limits, other_libraries
from gpuboost.engine.settings import LEAF_WISE_DEPTH, Settings
from gpuboost.metrics.requested import AnyMetric, read_metric
from gpuboost.problem.constraints import Interactions, Monotone
from gpuboost.training.callbacks import Progress

STOPPING_FRACTION = 0.1  # of the rows, that early stopping holds out if it is given none


SomeSettings = dict[str, Any]  # by the names of the fields of `Settings`


@dataclass(frozen=True)
class Parameters:
    """The checked parameters of a fit. `parameter_docs.py` says what each means."""

    pinned: SomeSettings  # the fields of `Settings` that are not "auto"
    n_models: int = 1
    cv: object = None  # a number of folds, a splitter, or pairs of rows
    cat_features: Sequence[str | int] = ()
    text_features: Sequence[str | int] = ()
    has_time: bool | None = None  # None if the rows are to show it
    validation_split: str = "auto"
    monotone_constraints: Monotone = None
    interaction_constraints: Interactions = None
    eval_metric: Sequence[AnyMetric] = ()
    return_train_score: bool = False
    early_stopping_rounds: int | None = None
    validation_fraction: float | None = None
    callbacks: Sequence[Callable[[Progress], object]] = ()
    checkpoint_path: str | os.PathLike[str] | None = None
    checkpoint_interval: float = 0.0
    random_state: int = 0
    device: str = "cpu"
    n_jobs: int | None = None
    verbose: int | None = 0  # trees between two lines of the log; None for a terminal's bar alone

    @property
    def seeks_length(self) -> bool:
        """Whether the user has left the number of trees for trials to find."""
        return "n_estimators" not in self.pinned


_Value = TypeVar("_Value")
Rule = tuple[str, Callable[[Any], Any]]  # what a value must be, in words and as a test


def _is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _integer(low: int, high: int) -> Rule:
    return f"an integer from {low} to {high:,}", lambda v: _is_integer(v) and low <= v <= high


def real(wanted: str, test: Callable[[Any], Any]) -> Rule:
    """Return the rule for a finite number that passes `test`, which `wanted` puts in words."""

    def accepts(v: Any) -> bool:
        return isinstance(v, Real) and not isinstance(v, bool) and math.isfinite(v) and test(v)

    return f"a number {wanted}", accepts


def one_of(*choices: str) -> Rule:
    """Return the rule for a string that is among the choices."""
    return " or ".join(map(repr, choices)), lambda v: isinstance(v, str) and v in choices


def _optional(rule: Rule) -> Rule:
    return f"{rule[0]}, or None", lambda v: v is None or rule[1](v)


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def _is_collection(value: object) -> bool:
    return hasattr(value, "__iter__") and not isinstance(value, str)


def _is_splitter(value: object) -> bool:
    return hasattr(value, "split") and not isinstance(value, str | bytes | type)


_AS_WRITTEN = ("checkpoint_path", "cat_features", "text_features")
_USUAL_LEAVES = 31  # of a leaf-wise tree, as in LightGBM and CatBoost
_USUAL_PERIOD = 100  # trees between two lines of the log, for verbose=True
FLAG: Rule = "True or False", lambda v: isinstance(v, bool | np.bool_)
_NON_NEGATIVE = real("of 0 or more", lambda v: v >= 0)
_FRACTION = real("above 0 and up to 1", lambda v: 0 < v <= 1)
_SETTINGS: dict[str, Rule] = {
    "n_estimators": _integer(1, limits.TREES),
    "learning_rate": _FRACTION,
    "max_depth": _integer(1, limits.NODE_DEPTH),
    "max_leaves": _optional(_integer(2, limits.LEAVES)),
    "grow_policy": one_of("symmetric", "depthwise", "lossguide"),
    "boosting_type": one_of("ordered", "plain"),
    "score_function": one_of("gain", "cosine"),
    "reg_lambda": _NON_NEGATIVE,
    "reg_alpha": _NON_NEGATIVE,
    "shrink_to_parent": FLAG,
    "min_split_gain": _NON_NEGATIVE,
    "min_child_weight": _NON_NEGATIVE,
    "min_samples_leaf": _integer(1, limits.ROWS),
    "subsample": _FRACTION,
    "colsample_bytree": _FRACTION,
    "colsample_bylevel": _FRACTION,
    "random_strength": _NON_NEGATIVE,
    "newton_steps": _integer(1, 100),
    "max_bin": _integer(2, limits.BINS),
    "max_ctr_complexity": _integer(1, 8),
    "rotated_splits": FLAG,
    "date_instants": FLAG,
}
_FOLD_COUNT = _integer(2, limits.FOLDS)
_OTHERS: dict[str, Rule] = {
    "n_models": _integer(1, limits.MODELS),
    "cv": _optional(
        (
            f"{_FOLD_COUNT[0]}, a splitter of scikit-learn, a list of (train, test) rows",
            lambda v: _FOLD_COUNT[1](v) or _is_collection(v) or _is_splitter(v),
        )
    ),
    "cat_features": _optional(("a list of column names or positions", _is_collection)),
    "text_features": _optional(("a list of column names or positions", _is_collection)),
    "has_time": ("True, False or 'auto'", lambda v: FLAG[1](v) or _is_auto(v)),
    "monotone_constraints": _optional(("a dict or list of -1, 0 and 1", _is_collection)),
    "interaction_constraints": _optional(
        (
            "a list of lists of columns, or 'no_interactions'",
            lambda v: all(map(_is_collection, v)) if _is_collection(v) else v == "no_interactions",
        )
    ),
    "early_stopping_rounds": _optional(_integer(1, limits.TREES)),
    "validation_fraction": _optional(real("between 0 and 1", lambda v: 0 < v < 1)),
    "validation_split": one_of("auto", "random", "adjacent", "last"),
    "callbacks": _optional(
        ("a list of functions", lambda v: _is_collection(v) and all(map(callable, v)))
    ),
    "checkpoint_path": _optional(("a path", lambda v: isinstance(v, str | os.PathLike))),
    "checkpoint_interval": _NON_NEGATIVE,
    "random_state": _optional(_integer(0, 2**63 - 1)),
    "device": (
        "'auto', 'cpu', 'cuda' or 'cuda:N'",
        lambda v: isinstance(v, str) and re.fullmatch(r"auto|cpu|cuda(:\d+)?", v),
    ),
    "n_jobs": _optional(("an integer other than 0", lambda v: _is_integer(v) and v != 0)),
    "return_train_score": FLAG,
    "verbose": _optional(
        ("True, False or a number of trees", lambda v: isinstance(v, Integral | np.bool_))
    ),
}


def require(name: str, value: object, rule: Rule) -> None:
    """Raise a ValueError that names the parameter, unless its value meets the rule."""
    if not rule[1](value):
        raise ValueError(
            f"{name} must be {rule[0]}; got {value!r}.{other_libraries.choice(name, value)}"
        )


def lowercased(value: _Value) -> _Value | str:
    """Return a string in lower case, so that a choice matches in any case; else the value."""
    return value.lower() if isinstance(value, str) else value


def check_other(name: str, value: object) -> None:
    """Check a parameter that is not among the `Settings`."""
    require(name, value, _OTHERS[name])


def _with_tree_shape(pinned: SomeSettings) -> SomeSettings:
    """Add what the user's bounds on a tree imply, and refuse those that contradict each other."""
    policy, n_leaves = pinned.get("grow_policy"), pinned.get("max_leaves")
    if n_leaves and policy == "symmetric":
        raise ValueError(
            "A symmetric tree has 2**max_depth leaves, so it takes no max_leaves. Leave one out."
        )
    if policy == "lossguide" or (n_leaves and policy is None):
        implied = {"max_depth": LEAF_WISE_DEPTH, "max_leaves": _USUAL_LEAVES}
        return implied | pinned | {"grow_policy": "lossguide"}
    if pinned.get("max_depth", 0) > limits.DEPTH and not n_leaves:
        raise ValueError(
            f"max_depth must be an integer from 1 to {limits.DEPTH}, unless max_leaves bounds the "
            f"tree; got {pinned['max_depth']}."
        )
    return pinned


def check_parameters(given: Mapping[str, Any]) -> Parameters:
    """Check the constructor's arguments, which `given` holds by name, and return them."""
    given = {name: one if name in _AS_WRITTEN else lowercased(one) for name, one in given.items()}
    pinned = {}
    for field in fields(Settings):
        value, (wanted, accepts) = given[field.name], _SETTINGS[field.name]
        if not _is_auto(value):
            require(field.name, value, (f"{wanted}, or 'auto'", accepts))
            kind = field.type if isinstance(field.type, type) else int
            pinned[field.name] = None if value is None else kind(value)
    pinned = _with_tree_shape(pinned)
    others = {name: given[name] for name in _OTHERS}
    if isinstance(others["random_state"], np.random.RandomState):
        others["random_state"] = int(others["random_state"].randint(2**31 - 1))
    for name, value in others.items():
        check_other(name, value)
    others["random_state"] = int(others["random_state"] or 0)
    others["n_models"] = int(others["n_models"])
    if _is_integer(others["cv"]):
        others["cv"] = int(others["cv"])
    others["has_time"] = None if _is_auto(others["has_time"]) else bool(others["has_time"])
    for name in ("cat_features", "text_features", "callbacks"):
        if not isinstance(others[name], Mapping):  # which is a mask by name
            others[name] = () if others[name] is None else tuple(others[name])
    if isinstance(others["verbose"], bool | np.bool_):
        others["verbose"] = _USUAL_PERIOD if others["verbose"] else 0
    elif others["verbose"] is not None:
        others["verbose"] = max(0, int(others["verbose"]))
    metrics = given["eval_metric"]
    if not isinstance(metrics, list | tuple):
        metrics = () if metrics is None else (metrics,)
    return Parameters(pinned, eval_metric=tuple(map(read_metric, metrics)), **others)
