"""Compiling ahead of time, by using everything once."""

import warnings

import numpy as np

from gpuboost.backends.cpu import CpuBackend
from gpuboost.devices.known_answers import answers
from gpuboost.estimators.classifier import GPUBoostClassifier
from gpuboost.estimators.regressor import GPUBoostRegressor
from gpuboost.tables.sparse import as_csr


def precompile() -> None:
    """Compile for this CPU what training and prediction need, and keep it for later processes."""
    answers(CpuBackend())
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y, levels = X[:, 0] + X[:, 1], rng.integers(0, 30, (300, 1))
    as_text = {"number": [f"{value:.4f}" for value in y], "level": levels[:, 0].astype(str)}
    with warnings.catch_warnings(action="ignore"):
        survival = GPUBoostRegressor(loss="aft", n_estimators=2, device="cpu", verbose=False)
        survival.fit(X, np.exp(y)).score(X, np.exp(y))
        words = {"text": [f"word{a} word{a % 7}" for a in rng.integers(0, 99, 300)], "vector": [*X]}
        GPUBoostRegressor(n_estimators=2, device="cpu", verbose=False).fit(words, y).predict(words)
        for settings in (
            {"max_depth": 6},
            {"max_depth": 8},
            {"max_depth": 9, "grow_policy": "symmetric"},
            {"max_depth": 9, "grow_policy": "depthwise"},
        ):
            for kind, target in ((GPUBoostRegressor, y), (GPUBoostClassifier, y > 0)):
                estimator = kind(n_estimators=2, device="cpu", verbose=False, **settings)
                estimator.fit(as_text, target).predict(as_text)
                table = np.hstack([levels, X])
                estimator.set_params(cat_features=[0]).fit(table, target, eval_set=(table, target))
                estimator.set_params(cat_features=None).fit(X.astype(np.float32), target)
                for rows in (X, X.astype(np.float32)):
                    for form in (rows, rows[:1], as_csr(rows)):
                        estimator.predict(form)
                        estimator.shap_interaction_values(form)
                        estimator.apply(form)
                    next(estimator.staged_predict(rows))
