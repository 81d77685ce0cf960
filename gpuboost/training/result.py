"""What a fit leaves: the model, and what is known of it."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean

import numpy as np

from gpuboost.engine.average import Average
from gpuboost.engine.logbook import History
from gpuboost.engine.run import Run
from gpuboost.model.ensemble import Ensemble, continued, unseen_shifts, without_unused
from gpuboost.model.model import Model
from gpuboost.model.rounding import with_rounded_leaves
from gpuboost.training.cross_validation import CvResult
from gpuboost.training.curves import Curve
from gpuboost.training.monitor import Monitor
from gpuboost.training.parameters import STOPPING_FRACTION, SomeSettings
from gpuboost.training.task import Task, repeats_training
from gpuboost.training.tuning.search import Choice
from gpuboost.validation.report import SplitReport


@dataclass(frozen=True)
class Result:
    """All that an estimator takes from a fit, as its attributes that end in an underscore."""

    model: Model
    chosen: SomeSettings  # the parameters that give this model again
    device: str | None  # None for a model that was loaded
    best_iteration: int
    history: History
    oob_improvement: list[float]
    validation_scores: dict[str, float]
    validation_split: SplitReport | None  # None if no rows validated
    curves: dict[str, Curve] = field(default_factory=dict)
    cv_scores: dict[str, list[float]] | None = None  # by metric, then by fold
    oof_predictions: np.ndarray | None = None


Deliver = Callable[[Result], None]


def finish(task: Task, run: Run | Average, monitor: Monitor, choice: Choice) -> Result:
    """Build the model from the trees that the monitor keeps, and return it with its scores."""
    problem, logbook, n_trees = run.problem, run.logbook, monitor.n_kept
    parameters = monitor.parameters
    chosen = asdict(run.settings) | {"n_estimators": n_trees // parameters.n_models}
    chosen |= problem.loss.constant_parameters()
    if parameters.n_models > 1:
        chosen["n_models"] = parameters.n_models
    info = {"loss": task.loss.name, **problem.loss.options(), **chosen}
    if task.train.offset is not None:
        info["offset"] = True
    features, trees = run.result(n_trees)
    ensemble = Ensemble(
        schema=run.dataset.schema,
        features=features,
        trees=trees,
        bias=problem.bias + problem.loss.output_shift,
        shifts=unseen_shifts(features, trees, run.shifted),
        link=task.loss.link,
        classes=task.classes,
        info=info,
        targets=task.targets,
    )
    if task.init_model is None:
        ensemble = with_rounded_leaves(ensemble)
    else:
        ensemble = continued(task.init_model.ensemble, ensemble)
    ensemble = replace(ensemble, schema=without_unused(ensemble.schema, ensemble.features))
    logbook.truncate(monitor.n_seen)
    if parameters.early_stopping_rounds and not (task.evals or parameters.validation_fraction):
        chosen["validation_fraction"] = STOPPING_FRACTION  # those rows trained no tree
    report = _report(task, run, monitor, choice.report)
    return Result(
        model=Model(ensemble, parameters.n_jobs),
        chosen=chosen,
        device=run.dataset.backend.name,
        best_iteration=monitor.best,
        history=logbook.history,
        oob_improvement=logbook.oob_improvement[:n_trees],
        validation_scores=_reported_scores(report),
        validation_split=report if report["scores"] else None,
        curves=choice.curves,
    )


def with_folds(result: Result, task: Task, choice: Choice, validated: CvResult) -> Result:
    """Return the result with its cross-validation, whose mean scores replace those of trials."""
    result = replace(
        result,
        curves=result.curves | validated.curves,
        cv_scores=validated.scores,
        oof_predictions=validated.predictions,
    )
    report = (result.validation_split or choice.report | {"scores": {}}).copy()
    if report["held_out"] == "eval_set" or task.init_model is not None:
        return result
    if task.folds is not None:
        report |= {"held_out": "cv", "reason": "cv gives the folds", "disagreeing": None}
    elif report["disagreeing"] not in report["scores"]:
        report["disagreeing"] = None
    means = {name: fmean(by_fold) for name, by_fold in validated.scores.items()}
    report["scores"] = report["scores"] | {report["held_out"]: means}
    return replace(result, validation_scores=_reported_scores(report), validation_split=report)


def _reported_scores(report: SplitReport) -> dict[str, float]:
    """Return the scores of a cautious hold-out that disagreed, or else of the usual one."""
    return dict(report["scores"].get(report["disagreeing"] or report["held_out"], {}))


def _report(
    task: Task, run: Run | Average, monitor: Monitor, of_trials: SplitReport
) -> SplitReport:
    """Return the trials' report, with the scores that hold for the model that was kept."""
    report, logbook, n_trees = of_trials.copy(), run.logbook, monitor.n_kept
    if logbook.validates and not (report["scores"] and repeats_training(run.dataset)):
        last_set = list(logbook.history.values())[-1]
        scores = {name: log[n_trees - 1] for name, log in last_set.items()}
        if task.evals:
            return report | {
                "held_out": "eval_set",
                "reason": "it was given",
                "scores": {"eval_set": scores},
            }
        report["scores"] = report["scores"] | {report["held_out"]: scores}
    elif n_trees < monitor.most_trees:  # trials say nothing of a fit that was cut short
        report["scores"] = {}
    if task.init_model is not None:  # it may have been trained on the held-out rows
        report["scores"] = {}
    return report
