"""A whole fit, from a user's data to a model."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from gpuboost.backends.protocol import Backend
from gpuboost.boosting.evaluation import History
from gpuboost.boosting.losses import Custom, LambdaMart
from gpuboost.boosting.problem import Problem
from gpuboost.cluster.workers import ALONE, Workers
from gpuboost.dataset.dataset import Dataset
from gpuboost.model.ensemble import Ensemble, continued, unseen_shifts, without_unused_levels
from gpuboost.model.model import Model
from gpuboost.training.checkpoint import Checkpoint
from gpuboost.training.defaults import choose
from gpuboost.training.display import explaining_compilation, progress_bar
from gpuboost.training.monitor import Monitor
from gpuboost.training.parameters import Parameters, Settings
from gpuboost.training.run import Ground, Run
from gpuboost.training.task import Task, check_combination, pose


@dataclass(frozen=True)
class Result:
    model: Model
    settings: Settings
    device: str
    best_iteration: int
    history: History
    oob_improvement: list[float]
    validation_scores: dict[str, float]


Deliver = Callable[[Result], None]


def fit(
    parameters: Parameters, task: Task, backend: Backend, deliver: Deliver, workers: Workers = ALONE
) -> None:
    """Train, and pass the result to `deliver`: after Ctrl-C too, if any tree was finished.

    With several workers, each calls this with the next stretch of every table, and gets the result.
    """
    began = time.perf_counter()
    check_combination(parameters, task)
    with explaining_compilation(parameters.verbose), backend.session():
        _train(parameters, task, *pose(parameters, task, backend, workers), began, deliver)


def _train(
    parameters: Parameters,
    task: Task,
    problem: Problem,
    dataset: Dataset,
    began: float,
    deliver: Deliver,
) -> None:
    checkpoint = None
    if parameters.checkpoint_path is not None:
        checkpoint = Checkpoint(parameters, problem, dataset)
    choice = (checkpoint and checkpoint.choice) or choose(parameters, problem, dataset)
    bagged = choice.settings.subsample < 1 and not isinstance(task.loss, LambdaMart | Custom)
    ground = Ground(replace(problem, margin=choice.margin), dataset)
    run = Run(ground, choice.settings, parameters.eval_metric or [task.loss.metric], bagged)
    n_estimators = choice.settings.n_estimators
    monitor = Monitor(run.logbook, parameters, n_estimators, began)
    if checkpoint:
        checkpoint.resume(run)
        monitor.follow(range(run.n_trees), call_back=False)
    try:
        with progress_bar(
            parameters.verbose, f"Training on {problem.backend.name}", n_estimators
        ) as bar:
            for trees in run.batches():
                if monitor.follow(trees):
                    break
                if checkpoint:
                    checkpoint.save_if_due(run, choice)
                bar.update(trees.stop - bar.n)
    except KeyboardInterrupt:
        if monitor.n_seen:
            deliver(_result(task, run, monitor, choice.scores))
        raise
    deliver(_result(task, run, monitor, choice.scores))
    if checkpoint:
        checkpoint.remove()


def _result(task: Task, run: Run, monitor: Monitor, trial_scores: dict[str, float]) -> Result:
    problem, logbook, n_trees = run.problem, run.logbook, monitor.n_kept
    features, trees = run.result(n_trees)
    ensemble = Ensemble(
        schema=run.dataset.schema,
        features=features,
        trees=trees,
        bias=problem.bias + problem.margin,
        shifts=unseen_shifts(features, trees),
        link=task.loss.link,
        classes=task.classes,
        info={"loss": task.loss.name, **task.loss.options(), **asdict(run.settings)},
    )
    if task.init_model is not None:
        ensemble = continued(task.init_model.ensemble, ensemble)
    ensemble = replace(ensemble, schema=without_unused_levels(ensemble.schema, ensemble.features))
    logbook.truncate(monitor.n_seen)
    scores = trial_scores
    if logbook.history:
        last_set = list(logbook.history.values())[-1]
        scores = {name: log[n_trees - 1] for name, log in last_set.items()}
    return Result(
        model=Model(ensemble, monitor.parameters.n_jobs),
        settings=run.settings,
        device=problem.backend.name,
        best_iteration=monitor.best,
        history=logbook.history,
        oob_improvement=logbook.oob_improvement[:n_trees],
        validation_scores=scores,
    )
