import os
import subprocess
import sys

import numpy as np
import pytest

from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from tests.tables import classes_of, mixed


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("grow_policy", "depth"),
    [("symmetric", depth) for depth in (2, 6, 8, 10)] + [("depthwise", 7), ("depthwise", 14)],
)
def test_a_row_gives_the_same_alone_in_a_batch_and_in_training(n_classes, grow_policy, depth):
    (X, signal), new = mixed(1_000), mixed(600, seed=1)[0]
    model = GPUBoostClassifier(n_estimators=35, grow_policy=grow_policy, max_depth=depth)
    y = np.arange(600) % n_classes
    shares = model.fit(X, classes_of(signal, n_classes), eval_set=(new, y)).predict_proba(new)
    assert np.array_equal([model.predict_proba(row)[0] for row in new.to_dict("records")], shares)
    logged = model.evals_result_["validation_0"]["log_loss"][-1]
    assert -np.log(shares[np.arange(600), y]).mean() == pytest.approx(logged, rel=1e-9)


def test_a_cpu_without_vector_extensions_gives_the_same_bits(tmp_path, pytestconfig):
    script = (
        "import sys, gpuboost; from tests.tables import mixed\n"
        "model = gpuboost.GPUBoostRegressor(n_estimators=30, max_depth=6, device='cpu')\n"
        "sys.stdout.buffer.write(model.fit(*mixed(900)).predict(mixed(900)[0]).tobytes())"
    )
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", script]
    found = subprocess.check_output(command, cwd=pytestconfig.rootpath, env=os.environ | plain)
    model = GPUBoostRegressor(n_estimators=30, max_depth=6).fit(*mixed(900))
    assert found == model.predict(mixed(900)[0]).tobytes()


def test_a_symmetric_forest_has_the_expectation_of_its_nodes():
    model = GPUBoostRegressor(n_estimators=20, max_depth=6, min_split_gain=3).fit(*mixed())
    trees, n_features = model.model_.ensemble.trees, len(model.model_.ensemble.features)
    assert (trees.feature < 0).any() and (trees.weights == 0).any()
    for known in np.random.default_rng(0).choice([-1, -1, 0, 9], (5, n_features)):
        assert trees.expectation(known) == pytest.approx(trees.nodes.expectation(known), abs=1e-12)
