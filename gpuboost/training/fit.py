"""A whole fit, from a user's data to a model."""

from dataclasses import replace

from gpuboost import limits
from gpuboost.backends.protocol import Backend
from gpuboost.backends.structs import Gradient
from gpuboost.cluster.workers import ALONE, Workers
from gpuboost.dataset.dataset import Dataset
from gpuboost.engine.average import run_or_average
from gpuboost.engine.cache import DatasetCache
from gpuboost.metrics.requested import logged_metrics
from gpuboost.runtime.notices import warn
from gpuboost.training.checkpoint import Checkpoint
from gpuboost.training.cross_validation import CrossValidation, FoldResult
from gpuboost.training.display import Audience, explaining_compilation
from gpuboost.training.monitor import Monitor
from gpuboost.training.parameters import Parameters
from gpuboost.training.preparation import prepare
from gpuboost.training.result import Deliver, Result, finish, with_folds
from gpuboost.training.task import Task, check_combination, eval_set_decides
from gpuboost.training.tuning.search import Choice, Search, choose
from gpuboost.training.tuning.trials import OutOfTime


def fit(
    parameters: Parameters,
    task: Task,
    backend: Backend,
    deliver: Deliver,
    workers: Workers = ALONE,
    audience: Audience | None = None,
) -> None:
    """Train, and pass the result to `deliver`: after Ctrl-C too, if any tree was finished.

    `deliver` may be called several times, and its last result counts. With several workers, each
    calls this with its own range of every table's rows. The first gets the result, and the others
    may.
    """
    audience = audience or Audience(parameters.verbose)
    check_combination(parameters, task)
    with explaining_compilation(audience.verbose), backend.session():
        _Fit(parameters, task, backend, workers, audience, deliver).train()


class _Fit:
    """Chooses the settings, grows the model, and then cross-validates, if that was asked for.

    The model comes before the folds, so that Ctrl-C or a time limit among them cannot cost it.
    """

    def __init__(
        self,
        parameters: Parameters,
        task: Task,
        backend: Backend,
        workers: Workers,
        audience: Audience,
        deliver: Deliver,
    ) -> None:
        self.fold_patience = None  # with no evaluation set, the folds decide when to stop
        given = parameters
        if parameters.cv is not None and not task.evals:
            self.fold_patience = parameters.early_stopping_rounds
            parameters = replace(parameters, early_stopping_rounds=None)
        self.parameters, self.task = parameters, task
        self.audience, self.deliver = audience, deliver
        self.problem, self.dataset, self.split = prepare(parameters, task, backend, workers)
        self.folds = None
        if parameters.cv is not None:
            self.folds = CrossValidation(
                parameters, task, self.problem, self.dataset, self.split, audience
            )
            if task.init_model is not None:
                warn("cv_scores_ are too good if init_model was trained on any of these rows.")
        self.checkpoint = None
        if parameters.checkpoint_path is not None:
            self.checkpoint = Checkpoint(given, task, self.problem, self.dataset)

    def train(self) -> None:
        choice = (self.checkpoint and self.checkpoint.choice) or self._choose()
        n_models, peers = self.parameters.n_models, self.dataset.peers
        limits.check("trees in all models", n_models * choice.settings.n_estimators, limits.TREES)
        result = None
        if peers.count == 1 or n_models > 1:
            result = self._grow(self.dataset, choice)
        elif peers.rank == 0:  # one run, on rows that are too few to divide
            with self.audience.alone():
                result = self._grow(self.dataset.without_peers(), choice)
        n_rounds = peers.gather(result.chosen["n_estimators"] if result else 0)[0]
        if self.folds:
            kept = replace(choice.settings, n_estimators=n_rounds)
            self._cross_validate(self.folds, choice._replace(settings=kept), result)
        if self.checkpoint:
            self.checkpoint.remove()

    def _choose(self) -> Choice:
        """Return the settings: those that the user has set, and the others from trials or rules."""
        judged = eval_set_decides(self.parameters, self.task, self.dataset)
        search = Search(self.parameters, self.problem, self.dataset, self.split, judged)
        choice = choose(search, self.audience)
        if self.folds and self.fold_patience:
            return self.folds.with_best_length(choice, self.fold_patience)
        return choice

    def _grow(self, dataset: Dataset, choice: Choice) -> Result:
        """Grow the model on all the training rows, and deliver it."""
        parameters, audience, checkpoint = self.parameters, self.audience, self.checkpoint
        if parameters.return_train_score:
            dataset = dataset.watching_training()
        problem, backend = self.problem, dataset.backend
        cache = DatasetCache(problem.with_constant(choice.constant), dataset)
        metrics = logged_metrics(parameters.eval_metric, problem, backend, bool(choice.patience))
        bagged = choice.settings.subsample < 1 and problem.loss.gradient != Gradient.GIVEN
        run = run_or_average(cache, choice.settings, parameters.n_models, metrics, bagged)
        monitor = Monitor(run.logbook, parameters, choice, audience.began)
        if checkpoint:
            checkpoint.resume(run)
        has_stopped = monitor.follow(range(run.n_trees), call_back=False)

        def deliver_so_far() -> Result:
            result = finish(self.task, run, monitor, choice)
            self.deliver(result)
            return result

        try:
            with audience.bar(f"Training on {backend.name}", monitor.most_trees) as bar:
                bar.update(run.n_trees)
                for trees in () if has_stopped else run.batches():
                    stops = monitor.follow(trees)
                    bar.update(len(monitor.notes), monitor.notes)
                    if stops:
                        break
                    if checkpoint:
                        checkpoint.save_if_due(run, choice)
                    audience.offer(deliver_so_far)
                if checkpoint and self.folds:
                    checkpoint.save(run, choice)
        except KeyboardInterrupt:
            if monitor.n_seen:
                deliver_so_far()
            raise
        return deliver_so_far()

    def _cross_validate(
        self, folds: CrossValidation, choice: Choice, result: Result | None
    ) -> None:
        """Run the folds of `cv`, and deliver the result again with their scores."""
        checkpoint, n_rounds = self.checkpoint, choice.settings.n_estimators
        results: dict[int, FoldResult] = checkpoint.folds(n_rounds) if checkpoint else {}

        def save_if_due() -> None:
            if checkpoint:
                checkpoint.save_folds_if_due(results, n_rounds)

        try:
            validated = folds.validate(choice, results, save_if_due)
        except OutOfTime:
            warn("The time limit ran out before cv had finished, so there are no cv_scores_.")
            return
        if result:
            self.deliver(with_folds(result, self.task, choice, validated))
