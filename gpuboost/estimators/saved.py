"""What a model keeps of the estimator that trained it, and what an estimator takes from a model."""

import inspect
from collections.abc import Collection
from dataclasses import fields, replace
from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator

from gpuboost import __version__, parameter_docs
from gpuboost.engine.settings import Settings
from gpuboost.estimators.plain_values import placeholders, plain, restored
from gpuboost.model.model import Model
from gpuboost.model.record import KEY, Named, Record, record_in
from gpuboost.runtime.notices import warn
from gpuboost.tables.names import by_column
from gpuboost.training.parameters import SomeSettings
from gpuboost.training.result import Deliver, Result
from gpuboost.validation.report import SplitReport

# These say where and how loudly a fit runs, and change no model. A file holds all other parameters.
OF_THE_MACHINE = ("device", "n_jobs", "verbose", "checkpoint_path", "checkpoint_interval")
_CONSTANTS_OF_LOSSES = ("quantile_shift", "aft_loss_distribution_scale")
_CHOSEN = (*(field.name for field in fields(Settings)), *_CONSTANTS_OF_LOSSES)
# What models of formats 1 and 2 were trained with, before these could be set.
_EARLIER_SETTINGS = {
    "max_leaves": None,
    "min_samples_leaf": 1,
    "reg_alpha": 0.0,
    "colsample_bytree": 1.0,
    "shrink_to_parent": False,
}


def to_train_with(estimator: BaseEstimator, init_model: Model | None) -> dict[str, Any]:
    """Return an estimator's parameters, with those constraints of `init_model` that it leaves
    open. Raise if it was loaded, and still lacks a function."""
    given = estimator.get_params(deep=False)
    lacking = {name: [*placeholders(value)] for name, value in given.items()}
    if lacking := {name: functions for name, functions in lacking.items() if functions}:
        listed = (f"{one.name} in {name}" for name, its in lacking.items() for one in its)
        raise ValueError(
            f"This estimator lacks {' and '.join(listed)}: a model file holds no function "
            f"and no rows. Call set_params({', '.join(f'{name}=...' for name in lacking)}) first."
        )
    inherited = {} if init_model is None else constraints_of(init_model)
    return given | {name: one for name, one in inherited.items() if given[name] is None}


def constraints_of(model: Model) -> dict[str, Any]:
    """Return the constraints that a model was trained with. They go by the columns' names, since
    a table that continues it may have more columns, or another order."""
    record, schema = record_in(model.ensemble.info), model.ensemble.schema
    parameters = {} if record is None else record.parameters
    found: dict[str, Any] = {}
    if monotone := parameters.get("monotone_constraints"):
        directions = by_column(monotone, schema.names, schema.named, "monotone_constraints")
        found["monotone_constraints"] = {
            schema.names[column]: direction for column, direction in directions.items() if direction
        }
    groups = parameters.get("interaction_constraints")
    if groups and not isinstance(groups, str):
        groups = [
            sorted(schema.names[schema.position(one, "interaction_constraints")] for one in group)
            for group in groups
        ]
    found["interaction_constraints"] = groups
    return {name: constraint for name, constraint in found.items() if constraint}


def recording(
    estimator: BaseEstimator, init_model: Model | None, seed: int, deliver: Deliver
) -> Deliver:
    """Wrap `deliver`, so that each model first gets the record of how it was trained."""
    given = to_train_with(estimator, init_model)
    if isinstance(given["random_state"], np.random.RandomState):
        given["random_state"] = seed  # which was drawn from it
    if isinstance(given["cv"], Collection):  # lists of rows, which may outweigh the model
        given["cv"] = Named("a list of folds")
    parameters = {name: plain(one) for name, one in given.items() if name not in OF_THE_MACHINE}

    def deliver_with_record(result: Result) -> None:
        record = Record(
            library_version=__version__,
            parameters=parameters,
            chosen=plain(result.chosen),
            best_iteration=int(result.best_iteration),
            n_inherited_trees=0 if init_model is None else init_model.n_trees,
            validation_scores=plain(result.validation_scores),
            validation_split=plain(result.validation_split),
            cv_scores=plain(result.cv_scores),
        )
        ensemble = result.model.ensemble
        ensemble = replace(ensemble, info=ensemble.info | {KEY: record.document()})
        deliver(replace(result, model=Model(ensemble, result.model.n_jobs)))

    return deliver_with_record


def estimator_name(model: Model) -> str:
    """Return the name of the class of estimator that trains such a model."""
    if model.classes is not None:
        return "GPUBoostClassifier"
    is_ranker = model.ensemble.info.get("loss") == "lambdamart"
    return "GPUBoostRanker" if is_ranker else "GPUBoostRegressor"


def loss_of(model: Model) -> dict[str, object]:
    """Return the parameters that choose a model's loss; none for a ranker or a user's function."""
    info = model.ensemble.info
    loss = info.get("loss")
    if loss in (None, "lambdamart", "custom"):
        return {}
    found = {"loss": loss}
    if loss == "quantile":
        levels = sorted(set(info["quantile"]))
        found["quantile"] = levels if len(levels) > 1 else levels[0]
    elif loss == "huber" and len(set(info["huber_delta"])) == 1:
        found["huber_delta"] = info["huber_delta"][0]
    elif loss == "tweedie":
        found["tweedie_power"] = info["tweedie_power"]
    elif loss == "aft":
        found["aft_loss_distribution"] = info["aft_loss_distribution"]
    return found


def parameters_of(model: Model, estimator: BaseEstimator) -> dict[str, object]:
    """Return the parameters that an estimator takes when it loads a model.

    Where the model was trained with a function, an estimator that has one keeps it.
    """
    record = record_in(model.ensemble.info)
    if record is None:
        return _parameters_without_record(model)
    current = estimator.get_params(deep=False)
    if unknown := sorted(record.parameters.keys() - current.keys()):
        warn(
            f"The model was trained by gpuboost {record.library_version} with {unknown}, which "
            f"this {type(estimator).__name__} does not take. It predicts as it did, but a new fit "
            "may give another model."
        )
    defaults = inspect.signature(type(estimator)).parameters
    found = {}
    for name in current.keys() - OF_THE_MACHINE:
        value = restored(record.parameters.get(name, defaults[name].default))
        keeps_own = any(placeholders(value)) and _has_function(current[name])
        if not keeps_own:
            found[name] = value
    return found


def _has_function(value: object) -> bool:
    return not any(placeholders(value)) and any(placeholders(plain(value)))


def _parameters_without_record(model: Model) -> dict[str, object]:
    """Return what formats 1 and 2 show: the loss, the settings and the kinds of the columns."""
    found: dict[str, object] = {}
    if estimator_name(model) == "GPUBoostRegressor":  # so that no option of another loss stays
        found = dict.fromkeys(parameter_docs.LOSSES.keys() - {"loss", "class_weight"})
        found["quantile_shift"] = "auto"
    schema = model.ensemble.schema
    for parameter, kind in (("cat_features", "category"), ("text_features", "text")):
        its_columns = schema.category_columns if kind == "category" else schema.term_columns
        columns = [c for c in dict.fromkeys(its_columns) if schema.fields[c].kinds == (kind,)]
        names = [schema.names[c] for c in columns]
        found[parameter] = (names if schema.named else columns) or None
    return found | {"n_models": 1} | loss_of(model) | _chosen(model)


def result_of(model: Model) -> Result:
    """Return what a fit would have left, as far as a file holds it."""
    result = Result(
        model=model,
        chosen=_chosen(model),
        device=None,
        best_iteration=model.n_trees - 1,
        history={},
        oob_improvement=[],
        validation_scores={},
        validation_split=None,
    )
    record = record_in(model.ensemble.info)
    if record is None:
        return result
    return replace(
        result,
        chosen=record.chosen,
        best_iteration=record.best_iteration,
        validation_scores=record.validation_scores,
        validation_split=cast(SplitReport | None, record.validation_split),
        cv_scores=record.cv_scores,
    )


def _chosen(model: Model) -> SomeSettings:
    info = model.ensemble.info
    return _EARLIER_SETTINGS | {name: info[name] for name in _CHOSEN if name in info}
