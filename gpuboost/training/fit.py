"""A whole fit, from a user's data to a model."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from gpuboost.backends.protocol import Backend
from gpuboost.model.ensemble import Ensemble, continued, unseen_shifts, without_unused_levels
from gpuboost.model.model import Model
from gpuboost.training.checkpoint import Checkpoint
from gpuboost.training.defaults import choose
from gpuboost.training.display import explaining_compilation, progress_bar
from gpuboost.training.evaluation import History
from gpuboost.training.monitor import Monitor
from gpuboost.training.parameters import Parameters, Settings
from gpuboost.training.run import Run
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


def fit(
    parameters: Parameters, task: Task, backend: Backend, deliver: Callable[[Result], None]
) -> None:
    """Train, and pass the result to `deliver`: after Ctrl-C too, if any tree was finished."""
    began = time.perf_counter()
    check_combination(parameters, task)
    with explaining_compilation(parameters.verbose), backend.session():
        _fit(parameters, task, backend, began, deliver)


def _fit(
    parameters: Parameters,
    task: Task,
    backend: Backend,
    began: float,
    deliver: Callable[[Result], None],
) -> None:
    problem, train, evals = pose(parameters, task, backend)
    checkpoint = None
    if parameters.checkpoint_path is not None:
        checkpoint = Checkpoint(parameters, problem, [train, *evals])
    choice = (checkpoint and checkpoint.choice) or choose(parameters, problem, train)
    settings, scores, problem = (
        choice.settings,
        choice.scores,
        replace(problem, margin=choice.margin),
    )
    metrics = parameters.eval_metric or [task.loss.metric]
    run = Run(problem, settings, train, evals, metrics, parameters.pinned.get("subsample", 1) < 1)
    monitor = Monitor(run.evaluation, parameters, settings.n_estimators, began)
    if checkpoint:
        checkpoint.resume(run)
        monitor.follow(range(run.n_trees), call_back=False)
    try:
        with progress_bar(
            parameters.verbose, f"Training on {backend.name}", settings.n_estimators
        ) as bar:
            for trees in run.batches():
                if monitor.follow(trees):
                    break
                if checkpoint:
                    checkpoint.save_if_due(run, choice)
                bar.update(trees.stop - bar.n)
    except KeyboardInterrupt:
        if monitor.n_seen:
            deliver(_result(task, run, monitor, scores))
        raise
    deliver(_result(task, run, monitor, scores))
    if checkpoint:
        checkpoint.path.unlink(missing_ok=True)


def _result(task: Task, run: Run, monitor: Monitor, trial_scores: dict[str, float]) -> Result:
    problem, evaluation = run.problem, run.evaluation
    features, trees = run.result(monitor.n_kept)
    info = {"loss": task.loss.name, **task.loss.options(), **asdict(run.settings)}
    shifts = unseen_shifts(features, trees)
    bias, link = problem.bias + problem.margin, task.loss.link
    ensemble = Ensemble(problem.schema, features, trees, bias, shifts, link, task.classes, info)
    if task.init_model is not None:
        ensemble = continued(task.init_model.ensemble, ensemble)
    ensemble = replace(ensemble, schema=without_unused_levels(ensemble.schema, ensemble.features))
    evaluation.truncate(monitor.n_seen)
    model = Model(ensemble, monitor.parameters.n_jobs)
    oob = evaluation.oob_improvement[: monitor.n_kept]
    history, device = evaluation.history, problem.backend.name
    last_set = [{}, *history.values()][-1]
    scores = {name: log[monitor.n_kept - 1] for name, log in last_set.items()} or trial_scores
    return Result(model, run.settings, device, monitor.best, history, oob, scores)
