"""Free text, vectors and sparse matrices."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor, load_model
from gpuboost.features.projection import ProjectionFamily
from tests.tables import content, embedded, mixed, reviews, sparse_table

QUICK = {"n_estimators": 40, "learning_rate": 0.3, "device": "cpu"}


def fitted(X, y, arguments=None, **settings):
    return GPUBoostRegressor(**QUICK | settings).fit(X, y, **arguments or {})


@pytest.mark.parametrize(
    "words", [("good", "bad", "not"), ("хорошо", "плохо", "не"), ("अच्छा", "बुरा", "नहीं")]
)
def test_words_and_their_pairs_are_learnt(words):
    model, (X, y) = fitted(*reviews(words=words)), reviews(seed=1, words=words)
    assert model.columns_[0]["kind"] == "text" and model.score(X, y) > 0.9
    assert np.array_equal(model.predict(X.assign(review=X.review.str.upper())), model.predict(X))


def test_text_without_spaces_is_learnt():
    def chinese(seed):
        rng = np.random.default_rng(seed)
        y = rng.integers(0, 2, 400)
        filler = ["".join(rng.choice(list("我的这个东西是很了在"), 8)) for _ in y]
        return {
            "review": [f"{text}{'坏好'[mood]}。" for text, mood in zip(filler, y, strict=True)]
        }, y

    assert GPUBoostClassifier(**QUICK).fit(*chinese(0)).score(*chinese(1)) > 0.97


def test_text_ranks_and_tells_several_classes():
    (X, y), (new, new_y) = reviews(), reviews(seed=1)
    ranker = GPUBoostRanker(**QUICK).fit(X, y > 0, group_id=np.arange(400) // 10)
    assert np.corrcoef(ranker.predict(new), new_y)[0, 1] > 0.85
    classes, new_classes = (
        (a > 0) * (1 + b.review.str.contains("not")) for a, b in ((y, X), (new_y, new))
    )
    assert GPUBoostClassifier(**QUICK).fit(X, classes).score(new, new_classes) > 0.95


def test_long_levels_that_repeat_are_categories_unless_they_are_named():
    X = {"job": [f"works in the {a}{b} trade" for a in "abcde" for b in "fghij"] * 20}
    y = np.arange(500) % 5
    assert fitted(X, y).columns_[0]["kind"] == "category"
    assert fitted(X, y, text_features=["job"]).columns_[0]["kind"] == "text"
    assert fitted(*reviews(), cat_features=["x"]).columns_[0]["kind"] == "text"
    with pytest.raises(ValueError, match="both name 'job'"):
        fitted(X, y, text_features=["job"], cat_features=[0])


def test_the_model_holds_no_rare_token_and_a_bounded_number(monkeypatch):
    X, y = reviews()
    X.loc[:3, "review"] += " zelda"
    X.loc[10:19, "review"] = "copied secret good"
    schema = fitted(X, y).model_.ensemble.schema
    tokens = schema.fields[0].vocabularies[0].tokens
    assert "zelda" not in str(schema)
    assert {"good", "not good"} <= set(tokens) and not {"zelda", "secret"} & set(tokens)
    monkeypatch.setattr("gpuboost.tables.tokens.MOST_TOKENS", 25)
    assert fitted(X, y, text_features=[0]).columns_[0]["levels"] == 25


@pytest.mark.parametrize("table", [reviews(), embedded()])
def test_a_rows_projection_never_sees_its_own_label_or_its_groups(table, monkeypatch):
    (X, y), found = table, []
    monkeypatch.setattr("gpuboost.features.projection._as_integers", lambda weights: weights)
    monkeypatch.setattr(
        "gpuboost.features.projection.bins_of", lambda _, sums: found.append(sums) or sums > 0
    )
    changed = np.append(y[2::-1] + 1, y[3:])
    monkeypatch.setattr(ProjectionFamily, "for_model", lambda *_: {})
    for targets in (y, changed):
        fitted(X, targets, {"groups": np.arange(400) // 3}, n_estimators=1, min_split_gain=1e9)
    before, after = found[3], found[7]
    ratios = np.sort(after / before)
    alike = np.abs(ratios[20:] / ratios[:-20] - 1) < 1e-5  # but for the units of the target
    assert 0 < alike.sum() < 15  # one stretch of the rows is unmoved, and no other


def test_random_words_teach_nothing():
    (X, y), (new, new_y) = mixed(1_000), mixed(1_000, seed=1)
    rng, words = (
        np.random.default_rng(0),
        [a + b + c for a in "bcdfghk" for b in "aeiou" for c in "lmnprst"],
    )
    noisy, new_noisy = (
        one.assign(note=[" ".join(rng.choice(words, 12)) for _ in y]) for one in (X, new)
    )
    model = fitted(noisy, y)
    assert model.feature_importances_[-1] < 0.02
    assert model.score(new_noisy, new_y) > fitted(X, y).score(new, new_y) - 0.02


def test_a_signal_spread_over_a_vectors_parts_is_learnt():
    (X, y), (new, new_y) = embedded(), embedded(seed=1)
    apart = fitted(np.stack(X.vector), y).score(np.stack(new.vector), new_y)
    assert fitted(X, y).score(new, new_y) > 0.9 > 0.75 > apart


def test_every_library_gives_the_same_model_of_vectors(tmp_path):
    X, y = embedded(100, 4)
    cells = [None, *(one.tolist() for one in X.vector[1:])]
    pa.table({"vector": cells}).to_pandas().to_parquet(tmp_path / "v.parquet")
    tables = [
        pd.DataFrame({"vector": [np.nan, *X.vector[1:]]}),
        pl.DataFrame({"vector": cells}),
        pl.DataFrame({"vector": pl.Series(cells, dtype=pl.Array(pl.Float32, 4))}),
        pa.table({"vector": cells}),
        {"vector": cells},
        [{"vector": cell} for cell in cells],
        {"vector": [cell and str(cell) for cell in cells]},
        tmp_path / "v.parquet",
        pd.DataFrame({"vector": [None, *(one[None] for one in X.vector[1:])]}),
        pa.table({"vector": [cell and [cell] for cell in cells]}),
        {"vector": [cell and scipy.sparse.csr_array([cell]) for cell in cells]},
    ]
    model = fitted(tables[0], y)
    for table in tables:
        assert content(fitted(table, y)) == content(model)
        assert np.array_equal(model.predict(table), model.predict(tables[0]))


def test_rows_made_only_of_vectors_are_read():
    X, y = embedded(100, 4)
    columns = {"x0": [*X.vector], "x1": [*X.vector * 2]}
    rows, expected = [*zip(*columns.values(), strict=True)], fitted(columns, y).predict(columns)
    for table in (rows, np.array(rows).tolist(), np.array(rows, object)):
        assert np.array_equal(fitted(table, y).predict(table), expected)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_a_ragged_vector_is_named_by_its_row(frame):
    X, y = embedded(100, 4)
    ragged = frame(
        {"vector": [one.tolist()[: 3 if row == 41 else 4] for row, one in enumerate(X.vector)]}
    )
    for call in (lambda: fitted(ragged, y), lambda: fitted(X, y).predict(ragged)):
        with pytest.raises(ValueError, match="'vector' holds 3 numbers in row 41"):
            call()


@pytest.mark.parametrize("table", [reviews(), embedded()], ids=["text", "vector"])
def test_text_and_vectors_work_with_all_of_a_model(table, tmp_path):
    X, y = table
    X, name = X.assign(colour=["red", "blue"] * 200), X.columns[0]
    X.at[5, name] = None
    first = fitted(X, y, n_estimators=3)
    first.save_model(tmp_path / "m.gpb")
    model = fitted(X.iloc[:, ::-1], y, {"init_model": load_model(tmp_path / "m.gpb")}).model_
    expected, shap = model.predict(X), model.shap_values(X)
    assert np.array_equal(list(model.staged_predict(X))[2], first.predict(X))
    assert [model.predict(row).item() for row in X[:9].to_dict("records")] == expected[:9].tolist()
    assert shap.sum(axis=1) == pytest.approx(expected)
    assert np.corrcoef(shap[:, model.feature_names.index(name)], y)[0, 1] > 0.9
    assert model.shap_values(X.iloc[0].to_dict()) == pytest.approx(shap[:1])
    model.export_json(tmp_path / "m.json")
    assert f"projection({name})" in (tmp_path / "m.json").read_text()
    with pytest.raises(ValueError, match=f"column '{name}'"):
        model.export_onnx(tmp_path / "m.onnx")


SPARSE = [{}, {"grow_policy": "depthwise", "boosting_type": "ordered"}, {"cat_features": [13]}]


@pytest.mark.parametrize("settings", [*SPARSE, {"n_estimators": "auto", "max_depth": 2}])
@pytest.mark.parametrize("width", [30, 130])
def test_a_sparse_matrix_gives_the_model_and_the_predictions_of_its_dense_copy(settings, width):
    (X, y), new = sparse_table(width=width), sparse_table(700, width, seed=1)[0]
    model = fitted(X.toarray(), y, **settings)
    halves = scipy.sparse.coo_array(X / 2)
    repeated = scipy.sparse.csr_array(X.shape) + halves + halves
    for given in (
        X,
        scipy.sparse.csc_matrix(X),
        repeated,
        pd.DataFrame(X.toarray()).add_prefix("x"),
    ):
        other = fitted(given, y, **settings | {"cat_features": settings.get("cat_features")})
        assert np.array_equal(other.predict(new), model.predict(new.toarray()))
    assert content(fitted(X, y, **settings)) == content(model)
    assert np.array_equal(model.predict(new[:3]), model.predict(new)[:3])
    assert np.array_equal(model.shap_values(new[:9]), model.shap_values(new[:9].toarray()))


@pytest.mark.parametrize("settings", SPARSE)
def test_zero_bins_by_subtraction_give_the_trees_of_dense_histograms(settings, monkeypatch):
    X, y = sparse_table(2_000, dense=0)
    y = y + np.random.default_rng(0).normal(size=len(y))
    settings |= {"colsample_bylevel": 1, "random_strength": 0, "rotated_splits": False}
    settings = {"grow_policy": "symmetric"} | settings
    settings |= {"max_ctr_complexity": 1, "n_estimators": 5, "max_depth": 3}
    expected = fitted(X, y, **settings).predict(X)
    monkeypatch.setattr("gpuboost.dataset.sparse.LEAST_INPUTS", 1_000)
    assert np.array_equal(fitted(X, y, **settings).predict(X), expected)


@pytest.mark.filterwarnings("ignore:Each of the columns")
def test_a_very_wide_matrix_stays_sparse_and_its_rare_columns_are_learnt():
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((20_000, 20_000), density=4e-4, format="csr", rng=rng)
    y = 50.0 * (X[:, [7, 19_999]].sum(axis=1) > 0)
    fitted(X[:300], y[:300], n_estimators=1).predict(X[:300])  # compiles
    tracemalloc.start()
    found = fitted(X, y, max_depth=4).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == pytest.approx(y, abs=2) and peak < 100e6
