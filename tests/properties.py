"""Random combinations of parameters, for seeded property tests."""

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tests.kernels.cases import Case
from tests.tables import mixed

TASKS = [
    ("regression", {}),
    ("regression", {"loss": "absolute_error"}),
    ("regression", {"loss": "quantile", "quantile": [0.2, 0.9]}),
    ("regression", {"loss": "huber", "newton_steps": 2}),
    ("regression", {"loss": "tweedie"}),
    ("regression", {"loss": "gaussian"}),
    (2, {"class_weight": "balanced", "newton_steps": 3}),
    (2, {"loss": "exponential"}),
    (2, {"loss": "savage"}),
    (3, {}),
    (6, {}),
    ("ranking", {}),
]
CHOICES = {
    "boosting_type": ["plain", "ordered"],
    "grow_policy": ["symmetric", "depthwise", "lossguide"],
    "score_function": ["gain", "cosine"],
    "max_depth": [3, 1, 5],
    "reg_lambda": [3, 0],
    "reg_alpha": [0, 0.3],
    "shrink_to_parent": [False, True],
    "min_samples_leaf": [1, 5],
    "colsample_bytree": [1, 0.7],
    "min_split_gain": [0, 0.5],
    "min_child_weight": [0, 4],
    "subsample": [1, 0.6],
    "colsample_bylevel": [1, 0.4],
    "random_strength": [0, 5],
    "max_bin": [255, 7],
    "max_ctr_complexity": [3, 1],
    "rotated_splits": [True, False],
    "has_time": [False, True],
    "random_state": [0, 1, 2**62],
}
MONOTONE = {"a": -1, "hour": 1}  # the first is against the data


def examples(count):
    checks = [HealthCheck.function_scoped_fixture, HealthCheck.too_slow]
    return settings(
        max_examples=count,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=checks,
    )


@st.composite
def cases(draw, tasks=TASKS):
    task, loss = draw(st.sampled_from(tasks))
    chosen = {name: draw(st.sampled_from(values)) for name, values in CHOICES.items()}
    if task not in (3, 6) and draw(st.booleans()):
        chosen["monotone_constraints"] = MONOTONE
    if draw(st.booleans()):
        chosen["interaction_constraints"] = [["a", "shop"], ["b", "hour", "colour"]]
    X, y = mixed(draw(st.sampled_from([150, 97])))
    return Case((X, np.exp(y / 3)), task, draw(st.booleans()), draw(st.booleans()), **chosen | loss)
