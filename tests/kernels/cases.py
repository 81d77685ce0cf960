"""Small fits, described apart from the device that they will run on."""

import numpy as np

from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor
from tests.tables import classes_of

SMALL = {
    "n_estimators": 2,
    "max_depth": 3,
    "learning_rate": 0.5,
    "boosting_type": "plain",
    "grow_policy": "symmetric",
    "rotated_splits": False,
    "max_ctr_complexity": 1,
    "colsample_bylevel": 1.0,
    "verbose": False,
}


class Case:
    """`task` is "regression", "ranking", or a number of classes to cut the signal into."""

    def __init__(self, table, task="regression", weighted=False, evaluated=False, **parameters):
        self.table, self.task, self.weighted, self.evaluated = table, task, weighted, evaluated
        self.parameters = SMALL | parameters

    def fit(self, **parameters):
        estimator, X, y, arguments = self.call(**parameters)
        return estimator.fit(X, y, **arguments)

    def call(self, **parameters):
        (X, y), kind, by_row = self.table, GPUBoostRegressor, {}
        if self.task == "ranking":
            y, kind = classes_of(y, 4), GPUBoostRanker
            by_row["group_id"] = np.sqrt(np.arange(len(y)) * 2).astype(int) // 2
        elif self.task != "regression":
            y, kind = classes_of(y, self.task), GPUBoostClassifier
        if self.weighted:
            by_row["sample_weight"] = np.random.default_rng(1).exponential(size=len(y))
        arguments = dict(by_row)
        if self.evaluated:
            arguments["eval_set"] = X[-77:], y[-77:]
            arguments |= {f"{name}_eval_set": [rows[-77:]] for name, rows in by_row.items()}
        return kind(**self.parameters | parameters), X, y, arguments


def numbers(n_rows=200, n_columns=3, missing=0.0, dtype=np.float64):
    rng = np.random.default_rng(n_rows + n_columns)
    X = rng.normal(size=(n_rows, n_columns))
    y = X[:, -1] + np.sin(3 * X[:, 0]) + rng.normal(0, 0.2, n_rows)
    return np.where(rng.random(X.shape) < missing, np.nan, X).astype(dtype), y


def one_hots(n_rows=300):
    """A number, two sets of one-hot columns, and few-valued columns, of which one has gaps."""
    rng = np.random.default_rng(n_rows)
    x, soil, area = rng.normal(size=n_rows), rng.integers(0, 12, n_rows), rng.integers(0, 3, n_rows)
    grades = rng.integers(-1, 3, (n_rows, 4)).astype(float)
    y = x + soil % 3 - (area == 1) + grades[:, 0] * grades[:, 3] + rng.normal(0, 0.2, n_rows)
    grades[::7, 3] = np.nan
    return np.column_stack([x, np.eye(12)[soil], np.eye(3)[area], grades]), y


def with_target(table, change):
    return table[0], change(table[1])


def with_outlier(y):
    return np.append(y[:-1], 1e7)
