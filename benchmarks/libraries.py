"""gpuboost and its peers behind one interface."""

import os
from functools import cache
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.datasets import Dataset

PEERS = ("catboost", "lightgbm", "xgboost")


def installed(names: tuple[str, ...] = ("gpuboost", *PEERS)) -> list[str]:
    return [name for name in names if find_spec(name)]


def build(library: str, data: Dataset, threads: int, device: str = "cpu", **parameters: Any) -> Any:
    """An estimator with the library's defaults, apart from `parameters`.

    Given a depth, gpuboost's trees are symmetric unless told otherwise, however few they are.
    """
    if library == "gpuboost" and "max_depth" in parameters and "max_leaves" not in parameters:
        parameters.setdefault("grow_policy", "symmetric")
    kind = "Regressor" if data.task == "regression" else "Classifier"
    prefix, fixed = {
        "gpuboost": ("GPUBoost", {"n_jobs": threads, "device": device, "verbose": False}),
        "lightgbm": ("LGBM", {"n_jobs": threads, "device": device, "verbose": -1}),
        "xgboost": ("XGB", {"n_jobs": threads, "device": device, "enable_categorical": True}),
        "catboost": (
            "CatBoost",
            {
                "thread_count": threads,
                "task_type": "CPU" if device == "cpu" else "GPU",
                "cat_features": data.categorical,
                "verbose": False,
                "allow_writing_files": False,
            },
        ),
    }[library]
    return getattr(__import__(library), prefix + kind)(**fixed | parameters)


@cache
def load_compiled_code() -> None:
    """Load or compile gpuboost's functions, so that no fit is timed doing so."""
    from gpuboost.backends.cpu import CpuBackend
    from gpuboost.devices.known_answers import answers

    answers(CpuBackend(1))


def predicted(estimator: Any, data: Dataset, **options: Any) -> np.ndarray:
    """What `Dataset.loss` takes."""
    method = estimator.predict if data.task == "regression" else estimator.predict_proba
    return method(data.X_test, **options)


def staged_losses(library: str, estimator: Any, data: Dataset, counts: list[int]) -> list[float]:
    """The test loss with each of `counts` trees."""
    if library == "gpuboost":
        regression = data.task == "regression"
        stages = estimator.staged_predict if regression else estimator.staged_predict_proba
        return [data.loss(one) for n, one in enumerate(stages(data.X_test), 1) if n in counts]
    option = {"catboost": "ntree_end", "lightgbm": "num_iteration", "xgboost": "iteration_range"}
    limits = [(0, n) if library == "xgboost" else n for n in counts]
    return [data.loss(predicted(estimator, data, **{option[library]: one})) for one in limits]


def saved_bytes(estimator: Any) -> int:
    with TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.ubj")  # the ending matters only to XGBoost
        getattr(estimator, "booster_", estimator).save_model(path)
        return os.path.getsize(path)
