"""These tiny fits between them run every training kernel, and must give stored models.

After a change that is meant to alter models, `python -m gpuboost.devices.known_answers` renews the
stored answers from the CPU back end.
"""

import hashlib
import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypedDict

import numpy as np

from gpuboost.backends.cpu import CpuBackend
from gpuboost.backends.protocol import Backend
from gpuboost.dataset.examples import LabelledTable
from gpuboost.model import storage
from gpuboost.model.links import Link
from gpuboost.problem import losses
from gpuboost.runtime import hashing
from gpuboost.tables.sources import Cells, Matrix
from gpuboost.training.fit import Result, fit
from gpuboost.training.parameters import Parameters
from gpuboost.training.task import Task

STORED = Path(__file__).with_suffix(".json")
_LAST_BITS = 1e-5  # of the size of an array's entries; a float32 has about 1e-7
_COMMON = {
    "n_estimators": 2,
    "learning_rate": 0.5,
    "max_depth": 3,
    "grow_policy": "symmetric",
    "max_bin": 40,
    "boosting_type": "plain",
    "rotated_splits": False,
    "reg_lambda": 2.0,
    "shrink_to_parent": False,
    "colsample_bylevel": 1.0,
    "random_strength": 0.5,
}


class KnownAnswer(TypedDict):
    """Summarises a fitted model, so that exact and approximate agreement can both be checked."""

    digest: str  # of every number in the model and its metrics
    structure: str  # of the integers alone
    reals: list[list[float]]  # for each array of floats, a weighted sum and that of its sizes


def _uniform(n_rows: int, n_columns: int) -> np.ndarray:
    """Return uniform numbers from our own hash, since a library's generator may change."""
    words = hashing.words(0, hashing.Purpose.SAMPLE, n_columns, n_rows * n_columns)
    return words.reshape(n_rows, n_columns) / 2**32


def _table(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> LabelledTable:
    return LabelledTable(Matrix(X), y[:, None].astype(np.float64), weights, None, groups)


def _long_table() -> tuple[Parameters, Task]:
    X = _uniform(9_000, 4)
    X, y = X[:, :3].astype(np.float32), X[:, 0] - X[:, 1] + X[:, 2] * X[:, 2] > X[:, 3]
    X[::11, 2] = np.nan
    settings = _COMMON | {"rotated_splits": True, "subsample": 0.9}
    settings |= {"score_function": "cosine", "max_bin": 255}
    task = Task(_table(X, y), [_table(X[:600], y[:600])], losses.LogLoss(1, Link.BINARY))
    return Parameters(settings, eval_metric=("auc", "log_loss")), task


def _ordered_classes() -> tuple[Parameters, Task]:
    X = np.tile(_uniform(350, 5), (2, 1))
    X[:, 3:] = np.floor(X[:, 3:] * [4, 20])
    y = (np.floor(X[:, 0] * 1.2) + X[:, 3] * X[:, 4] + X[:, 4] // 3) % 5
    weights = 1.0 + X[:, 2]
    settings = _COMMON | {"boosting_type": "ordered", "grow_policy": "depthwise", "newton_steps": 2}
    settings |= {"max_ctr_complexity": 2, "max_bin": 64, "reg_lambda": 0.01}
    held_out = _table(X[:100], y[:100], weights[:100])
    groups = np.arange(700, dtype=np.uint64) % 350
    task = Task(_table(X, y, weights, groups), [held_out], losses.LogLoss(5, Link.SOFTMAX))
    return Parameters(settings, cat_features=(3, 4), eval_metric=("average_precision",)), task


def _wide_median() -> tuple[Parameters, Task]:
    X = _uniform(600, 35)
    y = np.cumsum(X, axis=1)[:, -1] + X[:, 32] * X[:, 34] + 4 * X[:, 0] * (X[:, 0] - 0.8)
    # The trees are deep and the bins few, so that most columns get used.
    settings = _COMMON | {"grow_policy": "depthwise", "max_depth": 5, "max_bin": 8}
    task = Task(_table(X, y), [], losses.Absolute(1))
    return Parameters(settings, monotone_constraints={0: 1}), task


def _outlier() -> tuple[Parameters, Task]:
    X = _uniform(5_000, 2)
    y = X[:, 0] * X[:, 1]
    X[0], y[0] = np.nan, 1e4  # so that gradients need 30 bits
    return Parameters(_COMMON | {"reg_lambda": 0.0}), Task(_table(X, y), [], losses.Squared(1))


def _deep_ranking() -> tuple[Parameters, Task]:
    X, queries = np.floor(_uniform(700, 12) * 2), np.arange(700, dtype=np.uint64) // 20
    y = (X * np.arange(4, 16)).sum(axis=1) // 10
    settings = _COMMON | {"n_estimators": 1, "max_depth": 12, "reg_lambda": 0.0}
    table = _table(X, y, groups=queries)
    return Parameters(settings, monotone_constraints={0: 1}), Task(
        table, [table], losses.LambdaMart(1)
    )


def _sparse_and_vector() -> tuple[Parameters, Task]:
    X = _uniform(300, 104)
    X[:, 3:] = np.where(X[:, 3:] < 0.06, np.floor(X[:, 3:] * 50) - 1, 0.0)
    y = X[:, 0] - X[:, 1] + X[:, 2] + np.cumsum(X[:, 3::20], axis=1)[:, -1]
    table = LabelledTable(Cells([X[:, :3], *X[:, 3:].T]), y[:, None])
    return Parameters(_COMMON | {"max_depth": 4}), Task(table, [table], losses.Squared(1))


def _unseen_level() -> tuple[Parameters, Task]:
    X = _uniform(200, 3)
    X[:, :2] = np.floor(X[:, :2] * 4)
    y = X[:, 0] % 3 - X[:, 1] % 2 + X[:, 2]
    new = X[:40].copy()
    new[::3, 0] = new[::4, 1] = 9.0
    task = Task(_table(X, y), [_table(new, y[:40])], losses.Squared(1))
    return Parameters(_COMMON | {"max_ctr_complexity": 1}, cat_features=(0, 1)), task


def _best_leaves() -> tuple[Parameters, Task]:
    uniform = _uniform(8_200, 3)
    level = np.floor(uniform[:, :1] * 6)
    X = np.hstack([level == np.arange(6), np.floor(uniform[:, 1:] * [3, 30])])
    y = level[:, 0] % 3 * X[:, 6] + X[:, 7] % 7 / 4
    settings = _COMMON | {"n_estimators": 1, "grow_policy": "depthwise", "max_depth": 6}
    settings |= {"max_leaves": 24, "min_samples_leaf": 60, "colsample_bytree": 0.9}
    settings |= {"reg_alpha": 0.5, "shrink_to_parent": True}
    return Parameters(settings), Task(_table(X, y), [], losses.Squared(1))


FITS: dict[str, Callable[[], tuple[Parameters, Task]]] = {
    "a long table": _long_table,
    "ordered classes": _ordered_classes,
    "a wide median": _wide_median,
    "an outlier": _outlier,
    "a deep ranking": _deep_ranking,
    "a vector beside sparse columns": _sparse_and_vector,
    "an unseen level": _unseen_level,
    "the best leaves of one-hot columns": _best_leaves,
}


def answers(backend: Backend) -> dict[str, KnownAnswer]:
    """Run every fit on a back end, and return their answers by name."""
    found = {}
    for name, describe in FITS.items():
        results: list[Result] = []
        fit(*describe(), backend, results.append)
        found[name] = _answer(results[0])
    return found


def stored() -> dict[str, KnownAnswer]:
    """Return the answers that the package ships, by name."""
    return json.loads(STORED.read_text(encoding="utf-8"))


def mismatches(found: dict[str, KnownAnswer]) -> tuple[list[str], list[str]]:
    """Return the names of the fits that are wrong, and of those that differ only in last bits."""
    known = stored()
    differing = [name for name in FITS if found[name]["digest"] != known[name]["digest"]]
    inexact = [name for name in differing if _is_close(found[name], known[name])]
    return [name for name in differing if name not in inexact], inexact


def _is_close(found: KnownAnswer, known: KnownAnswer) -> bool:
    if found["structure"] != known["structure"]:
        return False
    pairs = zip(found["reals"], known["reals"], strict=True)
    return all(abs(total - wanted) <= _LAST_BITS * size for (total, _), (wanted, size) in pairs)


def _answer(result: Result) -> KnownAnswer:
    document = storage.to_document(result.model.ensemble)
    logs = [np.array(log) for logs in result.history.values() for log in logs.values()]
    logs.append(np.array(result.oob_improvement))
    everything, structure, reals = hashlib.sha256(), hashlib.sha256(), []
    for array in _arrays([document["parts"], document["bias"], *document["trees"].values(), logs]):
        numbers = array.astype("<f8").ravel()
        everything.update(numbers.tobytes())
        if array.dtype.kind == "f":
            terms = np.nan_to_num(numbers) * (1 + _uniform(len(numbers), 1)[:, 0])
            reals.append([math.fsum(terms), math.fsum(abs(terms))])
        else:
            structure.update(numbers.tobytes())
    return KnownAnswer(digest=everything.hexdigest(), structure=structure.hexdigest(), reals=reals)


def _arrays(entry: object) -> Iterator[np.ndarray]:
    if isinstance(entry, list):
        for item in entry:
            yield from _arrays(item)
    elif not isinstance(entry, str):
        yield np.asarray(entry)


if __name__ == "__main__":
    found = answers(CpuBackend())
    lines = (f"{json.dumps(name)}: {json.dumps(one)}" for name, one in found.items())
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
