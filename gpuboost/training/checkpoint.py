"""Checkpoints, from which a killed fit resumes to the very model of an unbroken one."""

import hashlib
import time
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from gpuboost import __version__
from gpuboost.cluster.workers import Workers
from gpuboost.dataset.dataset import Dataset
from gpuboost.engine.average import Average
from gpuboost.engine.run import Run
from gpuboost.engine.settings import Settings
from gpuboost.metrics.requested import name_of
from gpuboost.model import archive
from gpuboost.problem.problem import Problem
from gpuboost.problem.user_functions import UserFunction, fingerprint
from gpuboost.runtime.files import check_writable
from gpuboost.runtime.notices import warn
from gpuboost.training.cross_validation import FoldResult
from gpuboost.training.parameters import Parameters
from gpuboost.training.task import Task
from gpuboost.training.tuning.search import Choice
from gpuboost.validation.cross import IndexPairs

_FORMAT, _VERSION = "gpuboost checkpoint", 8


class Checkpoint:
    """The checkpoint file of one fit. All workers call each method, and the first uses the file."""

    def __init__(
        self, parameters: Parameters, task: Task, problem: Problem, dataset: Dataset
    ) -> None:
        assert parameters.checkpoint_path is not None
        self.path, self.interval = Path(parameters.checkpoint_path), parameters.checkpoint_interval
        self.workers = dataset.all_workers
        self.identity = _identity(parameters, task, problem, dataset)
        self._document: dict = {}  # as it was last written
        self._n_saved_folds = 0
        self.own_loss = np.zeros(0)  # what a user's loss does, since its name says nothing
        if problem.loss.function is not None:
            function = UserFunction(problem.loss.function, dataset.backend)
            self.own_loss = fingerprint(function, dataset.train, problem.units.shift)
        self.last_saved = time.perf_counter()
        self.found = self.workers.gather(self._read() if self.workers.rank == 0 else None)[0]

    def _read(self) -> dict | None:
        check_writable(self.path)
        if not self.path.exists():
            return None
        with self.path.open("rb") as file:
            found = archive.unpack(file, str(self.path), _FORMAT, _VERSION, dict)
        if found["identity"] != self.identity or not _agree(found["own_loss"], self.own_loss):
            raise ValueError(
                f"{self.path} is the checkpoint of a fit with other data, parameters, loss or "
                "version of gpuboost. Delete it, or choose another checkpoint_path."
            )
        return found

    @property
    def choice(self) -> Choice | None:
        """The settings that the interrupted fit had chosen, or None if there was no such fit."""
        if self.found is None:
            return None
        settings, *rest = self.found["choice"]
        return Choice(Settings(**settings), *rest)

    def resume(self, run: Run | Average) -> None:
        """Bring a new run to where the interrupted one was, if there was one."""
        if self.found is not None:
            run.restore(self.found["run"])

    def folds(self, n_rounds: int) -> dict[int, FoldResult]:
        """Return the finished folds of the interrupted fit, if its model had this length."""
        if self.found is None or self.found["folds_rounds"] != n_rounds:
            return {}
        return dict(self.found["folds"])

    def save_if_due(self, run: Run | Average, choice: Choice) -> None:
        """Save, if `checkpoint_interval` has passed since the last time."""
        if self._is_due(run.dataset.all_workers):
            self.save(run, choice)

    def save(self, run: Run | Average, choice: Choice) -> None:
        """Write the run's state, and keep any folds that the interrupted fit had finished."""
        earlier = self.found or {"folds": [], "folds_rounds": None}
        self._document = {
            "identity": self.identity,
            "own_loss": self.own_loss,
            "choice": [asdict(choice.settings), *choice[1:]],
            "run": run.save(),
            "folds": earlier["folds"],
            "folds_rounds": earlier["folds_rounds"],
        }
        self._write()

    def save_folds_if_due(self, folds: dict[int, FoldResult], n_rounds: int) -> None:
        """Add the finished folds to what `save` wrote. A fold that is under way is not saved."""
        if len(folds) > self._n_saved_folds and self._is_due(self.workers):
            self._document |= {"folds": [*folds.items()], "folds_rounds": n_rounds}
            self._n_saved_folds = len(folds)
            self._write()

    def _is_due(self, workers: Workers) -> bool:
        return workers.gather(time.perf_counter() - self.last_saved >= self.interval)[0]

    def _write(self) -> None:
        if self.workers.rank == 0:
            try:
                packed = archive.pack(_FORMAT, _VERSION, self._document, compress=False)
                archive.write(self.path, packed)
            except OSError as error:
                warn(f"The fit goes on without a new checkpoint: {error}")
        self.last_saved = time.perf_counter()

    def remove(self) -> None:
        """Delete the file, once the fit has finished."""
        if self.workers.rank == 0:
            try:
                self.path.unlink(missing_ok=True)
            except OSError as error:
                warn(f"The finished fit's checkpoint remains: {error}")


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Compare two fingerprints of a user's loss, which may round differently on another device."""
    return first.shape == second.shape and np.allclose(first, second, 1e-6, 1e-12, equal_nan=True)


def _digest_of(pairs: IndexPairs) -> list[str]:
    return [hashlib.sha256(rows.tobytes()).hexdigest() for pair in pairs for rows in pair]


def _identity(parameters: Parameters, task: Task, problem: Problem, dataset: Dataset) -> str:
    """Return a hash of all that decides the model. The device, threads and workers do not."""
    deciding = replace(
        parameters,
        eval_metric=[name_of(metric) for metric in parameters.eval_metric],
        # The schema and the constraints stand for these, whose order may be that of a set.
        cat_features=(),
        text_features=(),
        monotone_constraints=dict(sorted(problem.constraints.directions.items())),
        interaction_constraints=sorted(map(sorted, problem.constraints.groups)),
        cv=parameters.cv if task.folds is None else _digest_of(task.folds),
        callbacks=(),
        checkpoint_path=None,
        checkpoint_interval=0,
        device="",
        n_jobs=None,
        verbose=None,
    )
    loss = problem.loss.name, problem.loss.options(), problem.loss.constant_parameters()
    described = repr((__version__, _VERSION, deciding, loss, dataset.schema, dataset.digest))
    return hashlib.sha256(described.encode()).hexdigest()
