"""Checkpoints, from which a killed fit resumes to the very model of an unbroken one."""

import hashlib
import time
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from gpuboost import __version__
from gpuboost.model import archive, storage
from gpuboost.model.trees import concatenate
from gpuboost.training.defaults import Choice
from gpuboost.training.examples import Selection
from gpuboost.training.parameters import Parameters, Settings
from gpuboost.training.problem import Problem
from gpuboost.training.run import Run

_FORMAT, _VERSION = "gpuboost checkpoint", 2


class Checkpoint:
    def __init__(
        self, parameters: Parameters, problem: Problem, selections: list[Selection]
    ) -> None:
        assert parameters.checkpoint_path is not None
        self.path, self.interval = Path(parameters.checkpoint_path), parameters.checkpoint_interval
        self.identity = _identity(parameters, problem, selections)
        self.last_saved = time.perf_counter()
        self.found: dict | None = None
        if not self.path.parent.is_dir():
            raise FileNotFoundError(
                f"The folder of checkpoint_path, {self.path.parent}, is absent."
            )
        if self.path.exists():
            with self.path.open("rb") as file:
                self.found = archive.unpack(file, str(self.path), _FORMAT, _VERSION, dict)
            if self.found["identity"] != self.identity:
                raise ValueError(
                    f"{self.path} is the checkpoint of a fit with other data, parameters or "
                    "version of gpuboost. Delete it, or choose another checkpoint_path."
                )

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
        saved, ws, put = self.found, run.ws, run.backend.put
        run.pool.restore(saved["pool"])
        trees = storage.read_trees(saved["trees"], len(run.features.catalogue), ws.plan.n_outputs)
        run.finished, run.n_trees = [trees], len(trees)
        ws.models.raw[...], ws.models.eval_raw[...] = put(saved["raw"]), put(saved["eval_raw"])
        ws.draws.tree[...] = run.n_trees - 1
        for name, logs in run.evaluation.history.items():
            for metric, log in logs.items():
                log += saved["history"][name][metric]
        run.evaluation.oob_improvement += saved["oob_improvement"]

    def save_if_due(self, run: Run, choice: Choice) -> None:
        if time.perf_counter() - self.last_saved < self.interval:
            return
        document = {
            "identity": self.identity,
            "choice": [asdict(choice.settings), *choice[1:]],
            "trees": storage.trees_document(concatenate(run.finished)),
            "raw": run.backend.get(run.ws.models.raw),
            "eval_raw": run.backend.get(run.ws.models.eval_raw),
            "pool": run.pool.state(),
            "history": run.evaluation.history,
            "oob_improvement": run.evaluation.oob_improvement,
        }
        archive.write(self.path, archive.pack(_FORMAT, _VERSION, document, compress=False))
        self.last_saved = time.perf_counter()


def _identity(parameters: Parameters, problem: Problem, selections: list[Selection]) -> str:
    """A hash of all that decides the model. The device and the threads do not."""
    metrics = [getattr(metric, "name", metric) for metric in parameters.eval_metric]
    incidental: dict = {"device": "", "n_jobs": None, "verbose": None, "callbacks": ()}
    deciding = replace(
        parameters, eval_metric=metrics, checkpoint_path=None, checkpoint_interval=0, **incidental
    )
    loss = problem.loss.name, problem.loss.parameters(problem.units).tolist()
    digest = hashlib.sha256(repr((__version__, _VERSION, deciding, loss, problem.schema)).encode())
    for selection in selections:
        for _, batch in selection.examples.batches():
            digest.update(
                problem.backend.fingerprints(batch.numbers).tobytes() + batch.codes.tobytes()
            )
        for array in (
            selection.rows,
            selection.blocks,
            selection.targets,
            selection.weights,
            selection.offset,
        ):
            digest.update(b"" if array is None else np.ascontiguousarray(array).tobytes())
    return digest.hexdigest()
