"""A whole fit, from a user's data to a model."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from gpuboost.backends.protocol import Backend
from gpuboost.backends.structs import Gradient
from gpuboost.cluster.workers import ALONE, Workers
from gpuboost.dataset.dataset import Dataset
from gpuboost.engine.logbook import History
from gpuboost.engine.run import Ground, Run
from gpuboost.model.ensemble import Ensemble, continued, unseen_shifts, without_unused
from gpuboost.model.grid import with_rounded_leaves
from gpuboost.model.model import Model
from gpuboost.problem.problem import Problem
from gpuboost.training.checkpoint import Checkpoint
from gpuboost.training.display import Audience, explaining_compilation
from gpuboost.training.metrics import logged_metrics
from gpuboost.training.monitor import Monitor
from gpuboost.training.parameters import STOPPING_FRACTION, Parameters, SomeSettings
from gpuboost.training.posing import pose
from gpuboost.training.task import Task, check_combination, judges, repeats_training
from gpuboost.training.tuning.search import Choice, Search, choose
from gpuboost.validation.report import SplitReport
from gpuboost.validation.split import Split


@dataclass(frozen=True)
class Result:
    model: Model
    chosen: SomeSettings  # the parameters that give this model again
    device: str | None  # None for a model that was loaded
    best_iteration: int
    history: History
    oob_improvement: list[float]
    validation_scores: dict[str, float]
    validation_split: SplitReport | None  # None if no rows validated


Deliver = Callable[[Result], None]


def fit(
    parameters: Parameters,
    task: Task,
    backend: Backend,
    deliver: Deliver,
    workers: Workers = ALONE,
    audience: Audience | None = None,
) -> None:
    """Train, and pass the result to `deliver`: after Ctrl-C too, if any tree was finished.

    With several workers, each calls this with the next stretch of every table, and gets the result.
    """
    audience = audience or Audience(parameters.verbose)
    check_combination(parameters, task)
    with explaining_compilation(audience.verbose), backend.session():
        _train(parameters, task, *pose(parameters, task, backend, workers), audience, deliver)


def _train(
    parameters: Parameters,
    task: Task,
    problem: Problem,
    dataset: Dataset,
    split: Split,
    audience: Audience,
    deliver: Deliver,
) -> None:
    checkpoint = None
    if parameters.checkpoint_path is not None:
        checkpoint = Checkpoint(parameters, problem, dataset)
    judged = judges(parameters, task, dataset)
    choice = checkpoint.choice if checkpoint else None
    choice = choice or choose(Search(parameters, problem, dataset, split, judged), audience)
    bagged = choice.settings.subsample < 1 and task.loss.gradient != Gradient.GIVEN
    if parameters.return_train_score:
        dataset = dataset.watching_training()
    ground = Ground(problem.with_constant(choice.constant), dataset)
    metrics = logged_metrics(parameters.eval_metric, problem, deciding=bool(choice.patience))
    run = Run(ground, choice.settings, metrics, bagged)
    n_estimators = choice.settings.n_estimators
    monitor = Monitor(run.logbook, parameters, choice, audience.began)
    if checkpoint:
        checkpoint.resume(run)
        monitor.follow(range(run.n_trees), call_back=False)

    def deliver_so_far() -> None:
        deliver(_result(task, run, monitor, choice))

    try:
        with audience.bar(f"Training on {problem.backend.name}", n_estimators) as bar:
            bar.update(run.n_trees)
            for trees in run.batches():
                stops = monitor.follow(trees)
                bar.update(len(monitor.notes), monitor.notes)
                if stops:
                    break
                if checkpoint:
                    checkpoint.save_if_due(run, choice)
                audience.offer(deliver_so_far)
    except KeyboardInterrupt:
        if monitor.n_seen:
            deliver_so_far()
        raise
    deliver_so_far()
    if checkpoint:
        checkpoint.remove()


def _result(task: Task, run: Run, monitor: Monitor, choice: Choice) -> Result:
    problem, logbook, n_trees = run.problem, run.logbook, monitor.n_kept
    parameters = monitor.parameters
    chosen = asdict(run.settings) | {"n_estimators": n_trees}
    chosen |= problem.loss.constant_parameters()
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
    report = _report(task, run, n_trees, choice.report)
    scores = report["scores"].get(report["disagreeing"] or report["held_out"], {})
    return Result(
        model=Model(ensemble, parameters.n_jobs),
        chosen=chosen,
        device=problem.backend.name,
        best_iteration=monitor.best,
        history=logbook.history,
        oob_improvement=logbook.oob_improvement[:n_trees],
        validation_scores=dict(scores),
        validation_split=report if report["scores"] else None,
    )


def _report(task: Task, run: Run, n_trees: int, of_trials: SplitReport) -> SplitReport:
    """Return the trials' report, with the scores that hold for the model that was kept."""
    report, logbook = of_trials.copy(), run.logbook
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
    elif n_trees < run.settings.n_estimators:  # trials say nothing of a fit that was cut short
        report["scores"] = {}
    if task.init_model is not None:  # it may have been trained on the held-out rows
        report["scores"] = {}
    return report
