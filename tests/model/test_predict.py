import os
import subprocess
import sys
import threading
import time

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, load_model
from gpuboost.model.prediction import cpu as predict
from gpuboost.model.rounding import leaf_unit
from gpuboost.runtime.machine.codegen import has_feature
from tests.tables import classes_of, linear, mixed


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("grow_policy", "depth"),
    [("symmetric", depth) for depth in (2, 6, 8, 10)] + [("depthwise", 7), ("depthwise", 14)],
)
def test_a_row_gives_the_same_alone_in_a_batch_and_in_training(n_classes, grow_policy, depth):
    (X, signal), new = mixed(1_000), mixed(600, seed=1)[0]
    model = GPUBoostClassifier(n_estimators=35, grow_policy=grow_policy, max_depth=depth)
    y = np.arange(600) % n_classes
    probabilities = model.fit(X, classes_of(signal, n_classes), eval_set=(new, y)).predict_proba(
        new
    )
    assert np.array_equal(
        [model.predict_proba(row)[0] for row in new.to_dict("records")], probabilities
    )
    logged = model.evals_result_["validation_0"]["log_loss"][-1]
    assert -np.log(probabilities[np.arange(600), y]).mean() == pytest.approx(logged, rel=1e-8)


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


@pytest.mark.skipif(not has_feature("avx2"), reason="this CPU cannot run code for AVX2")
def test_a_cpu_with_only_avx2_gives_the_same_bits(tmp_path, pytestconfig):
    model = GPUBoostRegressor(n_estimators=70, max_depth=6).fit(*linear()).model_
    model.save_model(tmp_path / "m.gpb")
    script = """
import sys, gpuboost, numpy as np
predictor, raw = gpuboost.load_model(sys.argv[1])._predictor, np.zeros((400, 1))
assert predictor.program.leaf_unit
shape = 2, predictor.program.tables.n_slots, 256
predictor.forest.add(np.random.default_rng(0).integers(0, 256, shape, np.uint8), raw)
sys.stdout.buffer.write(raw.tobytes())
"""
    older = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2"}
    command = [sys.executable, "-c", script, tmp_path / "m.gpb"]
    found, expected = (
        subprocess.check_output(command, cwd=pytestconfig.rootpath, env=os.environ | changes)
        for changes in (older | {"NUMBA_CACHE_DIR": str(tmp_path)}, {})
    )
    assert found == expected and len(set(np.frombuffer(found))) > 300


def test_a_symmetric_forest_has_the_expectation_of_its_nodes():
    model = GPUBoostRegressor(n_estimators=20, max_depth=6, min_split_gain=3).fit(*mixed())
    trees, n_features = model.model_.ensemble.trees, len(model.model_.ensemble.features)
    assert (trees.feature < 0).any() and (trees.weights == 0).any()
    for known in np.random.default_rng(0).choice([-1, -1, 0, 9], (5, n_features)):
        assert trees.expectation(known) == pytest.approx(trees.nodes.expectation(known), abs=1e-12)


@pytest.mark.parametrize("n_trees", [1, 70, 300])
def test_whole_numbered_leaves_give_the_sum_of_the_stages(n_trees):
    X, y = mixed(700)
    model = GPUBoostRegressor(n_estimators=n_trees, max_depth=6).fit(X, y + 1_000).model_
    assert leaf_unit(model.ensemble)
    *_, last = model.staged_predict(X)
    assert np.array_equal(model.predict(X), last)


def test_leaves_are_not_rounded_where_that_would_lose_them():
    X = np.arange(300.0)[:, None]
    y = np.sin(X[:, 0] / 9)
    model = GPUBoostRegressor(n_estimators=100, learning_rate=0.5).fit(X, y + 1e13)
    assert leaf_unit(model.model_.ensemble) is None
    assert model.predict(X) - 1e13 == pytest.approx(y, abs=0.2)


def test_float32_values_beside_a_border_fall_as_their_float64_do():
    X = np.random.default_rng(0).normal(size=(500, 2))
    model = GPUBoostRegressor(n_estimators=60).fit(X, X.sum(axis=1)).model_
    near = np.concatenate([one.borders for one in model.ensemble.features[:2]]).astype(np.float32)
    near = np.concatenate([np.nextafter(near, np.float32(to)) for to in (-9, 9)] + [near])
    rows = np.column_stack([near, near])
    assert np.array_equal(model.predict(rows), model.predict(rows.astype(np.float64)))


@pytest.mark.parametrize("n_rows", [1, 8, 100])
@pytest.mark.parametrize("numeric", [False, True])
def test_a_few_rows_of_any_library_give_what_they_give_among_many(n_rows, numeric):
    X, y = mixed()
    X = X.select_dtypes("number").assign(flag=y > 0, count=np.arange(300)) if numeric else X
    model = GPUBoostRegressor(n_estimators=30).fit(X, y)
    few, expected = X.iloc[:n_rows, ::-1], model.predict(pa.Table.from_pandas(X))[:n_rows]
    for rows in (few, pa.Table.from_pandas(few), pl.from_pandas(few), few.to_dict("records")):
        assert np.array_equal(model.predict(rows), expected)


@pytest.mark.parametrize("method", ["predict", "shap_values"])
def test_ctrl_c_stops_the_helping_threads_too(method, monkeypatch):
    X = np.random.default_rng(0).normal(size=(400_000, 2))
    model = GPUBoostRegressor(n_estimators=200, n_jobs=2).fit(X[:500], X[:500, 0])
    getattr(model, method)(X[:9])
    run_steps, helped, has_begun = predict.run_steps, [], threading.Event()

    def interrupted(*arguments):
        if threading.current_thread() is caller:
            assert has_begun.wait(60)
            raise KeyboardInterrupt
        has_begun.set()
        helped.append(time.sleep(0.05))
        run_steps(*arguments)

    caller = threading.current_thread()
    monkeypatch.setattr(predict, "run_steps", interrupted)
    with pytest.raises(KeyboardInterrupt):
        getattr(model, method)(X)
    assert 0 < len(helped) < 10  # of the helper's 25 ranges of rows


def test_serving_imports_only_what_prediction_needs(tmp_path, pytestconfig):
    X, y = mixed()
    GPUBoostClassifier(n_estimators=3).fit(X, y > 0).save_model(tmp_path / "m.gpb")
    script = (
        f"import sys, gpuboost; model = gpuboost.load_model({str(tmp_path / 'm.gpb')!r})\n"
        "model.predict({'a': 1.0, 'b': None, 'hour': 2, 'colour': 'red', 'shop': 's3'})\n"
        "print(*sys.modules)"
    )
    load_model(tmp_path / "m.gpb").predict(X[:1])  # which compiles
    output = subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath)
    imported = set(output.decode().split())
    ours = {name.split(".")[1] for name in imported if name.startswith("gpuboost.")}
    assert ours == {"limits", "model", "parameter_docs", "runtime", "tables"}
    assert not imported & {"cupy", "pandas", "pyarrow", "scipy.linalg", "scipy.sparse", "sklearn"}


def test_compiled_code_that_an_earlier_release_left_is_replaced(tmp_path, pytestconfig):
    """Its index names the types of its arguments, which may be gone."""
    script = """
from collections import namedtuple
from gpuboost.runtime.jit import jit
{0} = namedtuple("{0}", "x")
@jit
def first(pair): return pair[0]
assert first({0}(7)) == 7
"""
    for name in ("Old", "New"):
        (tmp_path / "release.py").write_text(script.format(name))
        path = os.pathsep.join([str(tmp_path), str(pytestconfig.rootpath)])
        command = [sys.executable, "-B", "-c", "import release"]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, check=True)


def test_after_precompile_a_new_process_compiles_nothing(pytestconfig):
    script = """
import gc, numba, numpy as np, gpuboost
from tests.tables import *
for X, y in (mixed(), linear(), reviews(), embedded(), sparse_table()):
    for model in (
        gpuboost.GPUBoostRegressor(n_estimators=3, loss="quantile", quantile=[0.1, 0.9]).fit(X, y),
        gpuboost.GPUBoostClassifier(n_estimators=30, max_depth=7).fit(X, classes_of(y, 3)),
        gpuboost.GPUBoostRegressor(n_estimators=3, validation_fraction=0.2).fit(X, y),
    ):
        model.predict(X), model.predict(X[:1]), model.shap_values(X[:3]), model.feature_importances_
compiled = [f for f in gc.get_objects() if numba.extending.is_jitted(f) and f.stats.cache_path]
assert sum(bool(f.stats.cache_hits) for f in compiled) > 10
print([f.__name__ for f in compiled if f.stats.cache_misses])
"""
    for code in ("import gpuboost; gpuboost.precompile()", script):
        command = [sys.executable, "-W", "ignore", "-c", code]
        found = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True)
    assert found == "[]\n"
