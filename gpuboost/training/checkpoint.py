"""Checkpoints, from which a killed fit resumes to the very model of an unbroken one."""

import hashlib
import time
from dataclasses import asdict, replace
from pathlib import Path

from gpuboost import __version__
from gpuboost.boosting.problem import Problem
from gpuboost.dataset.dataset import Dataset
from gpuboost.model import archive, storage
from gpuboost.model.trees import concatenate
from gpuboost.training.defaults import Choice
from gpuboost.training.parameters import Parameters, Settings
from gpuboost.training.run import Run

_FORMAT, _VERSION = "gpuboost checkpoint", 3


class Checkpoint:
    """The first worker reads and writes the file."""

    def __init__(self, parameters: Parameters, problem: Problem, dataset: Dataset) -> None:
        assert parameters.checkpoint_path is not None
        self.path, self.interval = Path(parameters.checkpoint_path), parameters.checkpoint_interval
        self.workers, self.identity = problem.workers, _identity(parameters, problem, dataset)
        self.last_saved = time.perf_counter()
        self.found = self.workers.gather(self._read() if self.workers.rank == 0 else None)[0]

    def _read(self) -> dict | None:
        if not self.path.parent.is_dir():
            raise FileNotFoundError(
                f"The folder of checkpoint_path, {self.path.parent}, is absent."
            )
        if not self.path.exists():
            return None
        with self.path.open("rb") as file:
            found = archive.unpack(file, str(self.path), _FORMAT, _VERSION, dict)
        if found["identity"] != self.identity:
            raise ValueError(
                f"{self.path} is the checkpoint of a fit with other data, parameters or "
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
        if self.found is None:
            return
        saved = self.found
        run.pool.restore(saved["pool"])
        run.state.restore(saved["state"])
        trees = storage.read_trees(
            saved["trees"], len(run.pool.catalogue), run.problem.loss.n_outputs
        )
        run.finished, run.n_trees = [trees], len(trees)
        for name, logs in run.logbook.history.items():
            for metric, log in logs.items():
                log += saved["history"][name][metric]
        run.logbook.oob_improvement += saved["oob_improvement"]

    def save_if_due(self, run: Run, choice: Choice) -> None:
        if not self.workers.gather(time.perf_counter() - self.last_saved >= self.interval)[0]:
            return
        document = {
            "identity": self.identity,
            "choice": [asdict(choice.settings), *choice[1:]],
            "trees": storage.trees_document(concatenate(run.finished)),
            "state": run.state.save(),
            "pool": run.pool.save(),
            "history": run.logbook.history,
            "oob_improvement": run.logbook.oob_improvement,
        }
        if self.workers.rank == 0:
            archive.write(self.path, archive.pack(_FORMAT, _VERSION, document, compress=False))
        self.last_saved = time.perf_counter()

    def remove(self) -> None:
        if self.workers.rank == 0:
            self.path.unlink(missing_ok=True)


def _identity(parameters: Parameters, problem: Problem, dataset: Dataset) -> str:
    """A hash of all that decides the model. The device, the threads and the workers do not."""
    deciding = replace(
        parameters,
        eval_metric=[getattr(metric, "name", metric) for metric in parameters.eval_metric],
        callbacks=(),
        checkpoint_path=None,
        checkpoint_interval=0,
        device="",
        n_jobs=None,
        verbose=None,
    )
    loss = problem.loss.name, problem.loss.parameters(problem.units).tolist()
    described = repr((__version__, _VERSION, deciding, loss, dataset.schema, dataset.digest))
    return hashlib.sha256(described.encode()).hexdigest()
