import io
import json
import os
import pickle
import subprocess
import sys
import tracemalloc
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from gpuboost import (
    GPUBoostClassifier,
    GPUBoostRegressor,
    ModelFileError,
    TimeLimit,
    limits,
    load_model,
)
from gpuboost.model import archive, storage
from gpuboost.model.model import Model
from tests.tables import classes_of, content, mixed

FORMATS = Path(__file__).parent / "formats"


@pytest.fixture(scope="module", params=["symmetric", "depthwise"])
def model(request):
    X, signal = mixed()
    settings = {"n_estimators": 5, "max_depth": 3, "grow_policy": request.param}
    return GPUBoostClassifier(**settings).fit(X, classes_of(signal, 3)).model_


@pytest.fixture
def load(tmp_path):
    def loaded(damaged):
        (tmp_path / "model.gpb").write_bytes(damaged)
        return load_model(tmp_path / "model.gpb")

    return loaded


@pytest.mark.parametrize("version", [*range(1, storage.VERSION + 1), "2-words"])
def test_the_models_of_every_format_version_still_predict_as_they_did(version):
    kept = json.loads((FORMATS / f"{version}.json").read_text())
    for name, expected in kept["models"].items():
        model = load_model(FORMATS / name)
        saved_anew = Model(storage.from_file(io.BytesIO(content(model)), name))
        assert saved_anew.predict_raw(kept["rows"]).tolist() == expected["raw"]
        assert model.predict_raw(kept["rows"]).tolist() == expected["raw"]
        assert model.predict(kept["rows"]).tolist() == expected["predictions"]
        shap, former = model.shap_values(kept["rows"][:1]), np.array(expected["shap"])
        assert shap[:, -1] == pytest.approx(former[:, -1])
        assert shap.sum(axis=1) == pytest.approx(former.sum(axis=1))


def test_a_model_of_format_3_keeps_its_record_and_its_explanations():
    kept = json.loads((FORMATS / "3.json").read_text())
    for name, expected in kept["models"].items():
        found = load_model(FORMATS / name).shap_values(kept["rows"][:1])
        assert found == pytest.approx(np.array(expected["shap"]))
    loaded = GPUBoostClassifier().load_model(FORMATS / "3-leafwise.gpb")
    assert (loaded.max_leaves, loaded.random_state, loaded.cv.n_splits) == (24, 7, 2)
    assert loaded.interaction_constraints == [{"a", "shop", "age", "vector", "size"}]
    assert loaded.class_weight == {0: 2, 1: 1, 2: 1} and loaded.callbacks == [TimeLimit(600)]
    assert loaded.validation_scores_["log_loss"] == pytest.approx(0.882233, abs=1e-6)


def test_an_estimator_from_an_earlier_format_has_none_of_the_later_settings():
    later = {"shrink_to_parent": True, "max_leaves": 9, "n_models": 3}
    loaded = GPUBoostRegressor(**later).load_model(FORMATS / "2-words.gpb")
    assert [getattr(loaded, name) for name in later] == [False, None, 1]


def test_a_very_wide_model_opens_without_a_field_for_each_column(tmp_path):
    width, rng = 50_000, np.random.default_rng(0)
    used = scipy.sparse.coo_array(rng.integers(0, 2, (200, 8)) * 1.0)
    X = scipy.sparse.csr_array((used.data, (used.row, used.col * 6_000)), (200, width))
    with pytest.warns(UserWarning, match="left out"):
        fitted = GPUBoostClassifier(n_estimators=3).fit(X, used.toarray()[:, 3] > 0)
    fitted.save_model(tmp_path / "m.gpb")
    expected = fitted.predict_proba(X)
    tracemalloc.start()
    loaded = GPUBoostClassifier().load_model(tmp_path / "m.gpb")
    found, peak = loaded.predict_proba(X), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(found, expected) and peak < 250 * width
    assert loaded.columns_ == fitted.columns_


def damaged_bytes(whole, rng):
    at, n = rng.integers(len(whole)), rng.integers(1, 40)
    flipped = bytes([whole[at] ^ 1 << rng.integers(8)])
    middles = [flipped, rng.bytes(n), bytes(n), b""]
    kind = rng.integers(6)
    if kind >= len(middles):
        return whole[:at] + (b"" if kind == 4 else rng.bytes(n) + whole[at:])
    return whole[:at] + middles[kind] + whole[at + (len(middles[kind]) or n) :]


def test_a_damaged_file_gives_a_clear_error_or_the_right_predictions(model, load):
    rng, X, whole = np.random.default_rng(0), mixed(20, seed=1)[0], content(model)
    expected, refused = model.predict_raw(X), 0
    for _ in range(500):  # for each of the two models
        try:
            assert np.array_equal(load(damaged_bytes(whole, rng)).predict_raw(X), expected)
        except ModelFileError as error:
            refused += "model.gpb is damaged" in str(error)
    assert refused > 400


def document_of(model):
    return archive.unpack(
        io.BytesIO(storage.to_bytes(model.ensemble)), "", storage.FORMAT, storage.VERSION, dict
    )


def places(node):
    for key in node if isinstance(node, dict) else range(min(len(node), 60)):
        yield node, key
        if isinstance(node[key], dict | list) and key not in ("info", "names", "readings"):
            yield from places(node[key])


def forged(value, rng):
    odd = [-1, 0, 1, 2, 255, 256, 2**31, 2**40, -(2**40)]
    if not isinstance(value, np.ndarray) or not value.size:
        return [*odd, None, "numeric", [], 0.5][rng.integers(len(odd) + 4)]
    changed = value.astype(np.float64 if value.dtype.kind == "f" else np.int64)
    changed.flat[rng.integers(value.size)] = rng.choice(odd)
    return [changed, changed, changed, value[1:], value[::-1], value[None]][rng.integers(6)]


FORGERY = """
import sys, pathlib, gpuboost
from tests.tables import mixed
for path in pathlib.Path(sys.argv[1]).glob("*.gpb"):
    model, X = gpuboost.load_model(path), mixed(300, seed=1)[0]
    model.predict(X), model.predict(X[:1]), model.shap_values(X[:2]), model.feature_importances_
"""


def test_a_forged_file_with_a_right_checksum_never_leads_outside_an_array(
    model, tmp_path, pytestconfig
):
    rng = np.random.default_rng(0)
    for number in range(600):
        document = document_of(model)
        spots = list(places(document["trees"] if number % 3 == 0 else document))
        node, key = spots[rng.integers(len(spots))]
        node[key] = forged(node[key], rng)
        packed = archive.pack(storage.FORMAT, storage.VERSION, document, compress=False)
        with suppress(ModelFileError):
            storage.from_file(io.BytesIO(packed), "")
            (tmp_path / f"{number}.gpb").write_bytes(packed)
    assert 20 < len(list(tmp_path.iterdir())) < 300
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path.parent / "checked")}
    command = [sys.executable, "-c", FORGERY, tmp_path]
    subprocess.run(command, cwd=pytestconfig.rootpath, env=os.environ | checked, check=True)


def test_a_newer_format_asks_for_an_upgrade(model, load):
    with pytest.raises(ModelFileError, match=r"version 99.*Upgrade"):
        load(archive.pack(storage.FORMAT, 99, document_of(model) | {"version": 99}))


def test_a_pickle_inside_the_file_is_not_run(model, load, tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with zipfile.ZipFile(io.BytesIO(content(model))) as zipped:
        members = {name: zipped.read(name) for name in zipped.namelist() if name != "sha256"}
    np.save(buffer := io.BytesIO(), np.array([Payload()]))
    members["float64.npy"] = buffer.getvalue()
    with pytest.raises(ModelFileError, match="pickle"):
        load(archive._zipped(members | {"sha256": archive._digest(members)}, zipfile.ZIP_STORED))
    assert not (tmp_path / "ran").exists()


def test_a_file_that_unpacks_past_the_limit_is_refused_unread(load, monkeypatch):
    bomb = archive._zipped({"0.npy": bytes(limits.FILE_GRACE_BYTES + 1)}, zipfile.ZIP_DEFLATED)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(ModelFileError, match="past the limit"):
        load(bomb)


def test_a_save_that_is_cut_off_leaves_the_earlier_file_whole(model, tmp_path, monkeypatch):
    def cut_off(path, data):
        path.write_text("half")
        raise KeyboardInterrupt

    model.save_model(tmp_path / "model.gpb")
    monkeypatch.setattr(Path, "write_bytes", cut_off)
    with pytest.raises(KeyboardInterrupt):
        model.save_model(tmp_path / "model.gpb")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [storage.to_bytes(model.ensemble)]


def test_serving_imports_neither_cupy_nor_scikit_learn_nor_the_trainer(pytestconfig):
    script = (
        "import gpuboost, json, sys\n"
        f"rows = json.load(open({str(FORMATS / '1.json')!r}))['rows']\n"
        f"gpuboost.load_model({str(FORMATS / '1-symmetric.gpb')!r}).predict(rows)\n"
        "print([name for name in ('cupy', 'sklearn', 'gpuboost.training') if name in sys.modules])"
    )
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True) == "[]\n"


def test_an_encoder_that_was_pickled_beside_format_2_encodes_as_it_did():
    encoder = pickle.loads((Path(__file__).parent / "formats" / "2-encoder.pickle").read_bytes())
    encoded = encoder.transform({"colour": ["red", None, "x"], "shop": [1, 9, 5]})
    assert encoded.tolist() == [[9.5, 7.9], [9.916666666666666, 9.5], [9.5, 11.1]]
