"""Checkpoints, from which a killed fit resumes to the very model of an unbroken one."""

import hashlib
import time
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from gpuboost import __version__
from gpuboost.dataset.dataset import Dataset
from gpuboost.engine.custom import UserFunction, behaviour
from gpuboost.engine.run import Run
from gpuboost.engine.settings import Settings
from gpuboost.model import archive
from gpuboost.problem.problem import Problem
from gpuboost.runtime.files import check_writable
from gpuboost.runtime.notices import warn
from gpuboost.training.metrics import name_of
from gpuboost.training.parameters import Parameters
from gpuboost.training.tuning.search import Choice

_FORMAT, _VERSION = "gpuboost checkpoint", 8


class Checkpoint:
    """The first worker reads and writes the file."""

    def __init__(self, parameters: Parameters, problem: Problem, dataset: Dataset) -> None:
        assert parameters.checkpoint_path is not None
        self.path, self.interval = Path(parameters.checkpoint_path), parameters.checkpoint_interval
        self.workers, self.identity = problem.workers, _identity(parameters, problem, dataset)
        self.own_loss = np.zeros(0)  # what a user's loss does, since its name says nothing
        if problem.loss.function is not None:
            function = UserFunction(problem.loss.function, problem.backend)
            self.own_loss = behaviour(function, dataset.train, problem.units.shift)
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
        """What the interrupted fit had chosen."""
        if self.found is None:
            return None
        settings, *rest = self.found["choice"]
        return Choice(Settings(**settings), *rest)

    def resume(self, run: Run) -> None:
        if self.found is not None:
            run.restore(self.found["run"])

    def save_if_due(self, run: Run, choice: Choice) -> None:
        if not self.workers.gather(time.perf_counter() - self.last_saved >= self.interval)[0]:
            return
        document = {
            "identity": self.identity,
            "own_loss": self.own_loss,
            "choice": [asdict(choice.settings), *choice[1:]],
            "run": run.save(),
        }
        if self.workers.rank == 0:
            try:
                archive.write(self.path, archive.pack(_FORMAT, _VERSION, document, compress=False))
            except OSError as error:
                warn(f"The fit goes on without a new checkpoint: {error}")
        self.last_saved = time.perf_counter()

    def remove(self) -> None:
        if self.workers.rank == 0:
            try:
                self.path.unlink(missing_ok=True)
            except OSError as error:
                warn(f"The finished fit's checkpoint remains: {error}")


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    """A user's function may round differently on another device."""
    return first.shape == second.shape and np.allclose(first, second, 1e-6, 1e-12, equal_nan=True)


def _identity(parameters: Parameters, problem: Problem, dataset: Dataset) -> str:
    """A hash of all that decides the model. The device, the threads and the workers do not."""
    deciding = replace(
        parameters,
        eval_metric=[name_of(metric) for metric in parameters.eval_metric],
        # The schema and the constraints stand for these, whose order may be that of a set.
        cat_features=(),
        text_features=(),
        monotone_constraints=dict(sorted(problem.constraints.directions.items())),
        interaction_constraints=sorted(map(sorted, problem.constraints.groups)),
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
