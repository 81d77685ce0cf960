"""Text that could be several things is read as each of them, and the trees choose."""

import json
import warnings

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, load_model, plots
from gpuboost.tables.parsing import spellings
from gpuboost.tables.tokens import RULE, RULE_OF_FORMAT_2
from tests.tables import content, reviews

QUICK = {"n_estimators": 60, "learning_rate": 0.3, "device": "cpu", "has_time": False}
WORDS = [a + b + c for a in "bcdfgh" for b in "aeiou" for c in "lm"]
pytestmark = pytest.mark.filterwarnings("ignore:Column .* has cells that spell no")


def regressor(**settings):
    return GPUBoostRegressor(**QUICK | settings)


def kinds(model, column=0):
    report = model.columns_[column]
    return [report["kind"], *report["also"]]


def sentences(n, seed, endings=("awful", "great"), length=4):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, n)
    return [" ".join([*rng.choice(WORDS, length), endings[mood]]) for mood in y], y


def ages(n=1_500, seed=0, step=1):
    rng = np.random.default_rng(seed)
    years = rng.integers(9, 45, n) * 2 if step == 2 else rng.integers(18, 90, n)
    texts = years.astype(str).astype(object)
    texts[7::50] = "Unknown"
    y = np.where(texts == "Unknown", 20, years / 10) + rng.normal(0, 0.1, n)
    return pd.DataFrame({"age": texts, "x": rng.normal(size=n)}), y


def labels(seed=0):
    """300 labels of nine words with 20 rows each, whose effects have nothing to do with them."""
    own, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    names = np.array([" ".join(own.choice(WORDS, 9)) for _ in range(300)])
    which = rng.permutation(6_000) % 300
    y = own.normal(0, 1.5, 300)[which] + rng.normal(0, 0.5, 6_000)
    return pd.DataFrame({"label": names[which]}), y


@pytest.mark.parametrize("silent", [np.arange(1_000) % 5 < 3, np.arange(1_000) < 200])
def test_reviews_among_many_without_a_comment_are_learnt_as_text(silent):
    texts, y = sentences(1_000, 0, length=12)
    model = GPUBoostClassifier(**QUICK).fit({"review": np.where(silent, "no comment", texts)}, y)
    new, new_y = sentences(300, 1, length=12)
    assert model.score({"review": new}, new_y) > 0.98
    assert kinds(model) == ["text", "category"]
    assert texts[-1] not in str(model.model_.ensemble.schema)  # a text of one row is no level


def test_short_texts_that_repeat_are_learnt_by_their_words():
    texts, y = sentences(600, 0)
    model = GPUBoostClassifier(**QUICK).fit({"text": texts * 3}, np.tile(y, 3))
    new, new_y = sentences(300, 1)
    with warnings.catch_warnings(action="error"):
        assert model.score({"text": new}, new_y) == 1


def test_long_labels_that_repeat_are_learnt_as_well_as_a_category():
    X, y = labels(1)
    errors = [
        np.std(regressor(learning_rate=0.1, **more).fit(*labels()).predict(X) - y)
        for more in ({}, {"cat_features": ["label"]}, {"text_features": ["label"]})
    ]
    assert errors[0] < 1.05 * errors[1] < 0.6 * errors[2]


def test_ages_beside_a_word_keep_their_order_and_the_word_its_level():
    X, y = ages(step=2)
    with pytest.warns(UserWarning, match=r"'age'.*'Unknown' in row 7") as warned:
        model = regressor().fit(X, y)
    assert len(warned) == 1 and kinds(model) == ["number", "category"]
    with warnings.catch_warnings(action="error"):
        found = model.predict({"age": ["21", "85", "Unknown"], "x": [0, 0, 0]})
    assert found == pytest.approx([2.1, 8.5, 20], abs=0.5)
    assert model.predict({"age": 85, "x": 0}) == found[1]


def test_bounds_among_numbers_are_levels_of_their_own():
    years = np.arange(2_200) % 22
    texts = np.select([years == 0, years == 21], ["<1", ">20"], years.astype(str))
    found = regressor().fit({"years": texts}, years).predict({"years": ["<1", "7", ">20"]})
    assert found == pytest.approx([0, 7, 21], abs=0.2)


def test_codes_of_digits_beside_a_word_keep_a_level_each():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(0, 600, 12_000), rng.normal(size=600)
    X = {"code": np.where(codes == 0, "other", (codes * 37).astype(str))}
    assert regressor().fit(X, effects[codes]).score(X, effects[codes]) > 0.95


@pytest.mark.parametrize(
    "values", [np.arange(400) / 8 + 0.01, pd.date_range("2020-01-01", periods=400).astype(str)]
)
def test_measurements_and_dates_beside_a_word_are_not_memorised_as_levels(values):
    texts = ["pending", *map(str, values)] * 3
    model = regressor().fit({"c": texts}, [9, *np.linspace(0, 1, 400)] * 3)
    assert model.columns_[0]["levels"] == 2  # the word, and all else
    assert model.predict({"c": texts[:401:200]}) == pytest.approx([9, 0.5, 1], abs=0.2)


def test_a_late_stray_among_dates_is_not_sought_in_every_format(monkeypatch):
    days = pd.date_range("2020-01-01", periods=2_000).astype(str).tolist()
    model, calls = regressor(n_estimators=2).fit({"c": days}, range(2_000)), []
    parse = spellings.parse
    monkeypatch.setattr(spellings, "parse", lambda *given: calls.append(1) or parse(*given))
    for stray, most_calls in (("pending", 10), ("2021-02-30", 4 * 2_000)):
        calls.clear()
        assert model.predict({"c": [*days, stray]})[-1] == model.predict({"c": None})
        assert len(calls) < most_calls


def test_numbers_among_sentences_are_read_in_all_three_ways():
    def table(seed):
        texts, y = sentences(900, seed)
        numbers = np.random.default_rng(seed).random(900).round(4)
        is_number = np.arange(900) % 3 > 0
        return {"c": np.where(is_number, numbers, texts)}, np.where(is_number, numbers, 2 + y)

    model = regressor().fit(*table(0))
    assert kinds(model) == ["number", "category", "text"] and model.score(*table(1)) > 0.98


SURE = {
    "words": ([f"w{n}" for n in range(40)], "category"),
    "a word and a number": ([f"store {n}" for n in range(40)], "category"),
    "few labels": ([f"a degree in {word}" for word in WORDS[:8]] + ["no more"], "category"),
    "few numbers among words": ([*WORDS, "1", "2"], "category"),
    "truth and doubt": (["true", "false", "maybe"], "category"),
    "fractions": ([f"{n}.25" for n in range(40)], "number"),
    "full-width digits": ([f"{n}\uff0e\uff15" for n in range(40)], "number"),
    "padded seasons": ([f" {year}-{year - 1999:02}" for year in range(2000, 2012)], "category"),
    "money": ([f"${n}" for n in range(40)], "number"),
    "months": ([f"20{y}-{m:02}" for y in (10, 11) for m in range(1, 13)], "datetime"),
    "short German dates": ([f"{d:02}.01.10" for d in range(1, 30)], "datetime"),
    "dates in words": ([f"{d} Jan 2010" for d in range(1, 30)], "datetime"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("cells", "kind"), SURE.values(), ids=SURE)
def test_a_column_that_leaves_no_doubt_has_one_reading(cells, kind):
    model = regressor(n_estimators=1).fit({"c": cells * 5}, np.arange(5 * len(cells)) % len(cells))
    assert kinds(model) == [kind]


@pytest.mark.parametrize(
    "spell", ["{:06}".format, lambda n: f"{n * 7**50 % 2**128:032x}", "order {}".format]
)
def test_ids_are_still_left_out(spell):
    with pytest.warns(UserWarning, match="'id' is left out"):
        regressor(n_estimators=1).fit({"id": [*map(spell, range(99))], "x": range(99)}, range(99))


@pytest.mark.parametrize(
    ("known", "new"),
    [
        ([f"{year}-{year - 1999:02}" for year in range(2000, 2012)], "2012-13"),
        ([f"13.{minor}.1{patch}" for minor in (1, 2, 3) for patch in range(4)], "14.0.1"),
        ([f"13.{minor}.{patch}" for minor in (10, 11, 12) for patch in range(9, 13)], "14.0.1"),
        (["6", "6.5", "7", "7,5", "XL", *map(str, range(8, 15))], "XXL"),
    ],
)
def test_a_new_season_version_or_size_is_a_new_level(known, new):
    y = np.arange(12) % 3 * 3.0
    model = regressor().fit({"c": known * 30}, np.tile(y, 30))
    with warnings.catch_warnings(action="error"):
        found = model.predict({"c": [*known, new, "anything"]})
    assert kinds(model)[0] == "category" and found[:12] == pytest.approx(y, abs=0.05)
    assert found[12] == found[13] == pytest.approx(3, abs=1)


def test_a_stray_in_a_batch_is_missing_and_named_but_a_column_of_them_is_refused():
    x = np.where(np.arange(300) % 10, np.arange(300.0), np.nan)
    model = regressor().fit({"x": x}, np.nan_to_num(x, nan=-500))
    with pytest.warns(UserWarning, match="'soon' in row 1"):
        found = model.predict(pd.DataFrame({"x": ["5", "soon", "later", *["7"] * 20]}))
    assert found[1] == found[2] == model.predict({"x": None}) == pytest.approx(-500, abs=1)
    with pytest.warns(UserWarning, match="'soon'"):
        assert model.predict({"x": "soon"}) == found[1]
    with pytest.raises(ValueError, match="'x' holds 'bal' in row 0"):
        model.predict({"x": WORDS})
    with pytest.raises(ValueError, match="'day' holds '44000' in row 0"):
        regressor().fit(*dated()).predict({"day": [*map(str, range(44_000, 44_020))]})


@pytest.mark.parametrize(
    "cells",
    [
        [f"{n},250" for n in range(1, 30)],
        ["1,5", *(f"{n}.5" for n in range(30))],
        [f"0{day}/0{month}/2020" for day in range(1, 9) for month in range(1, 9)],
        ["13/01/2020", "01/13/2020", "01/02/2020"],
    ],
)
def test_a_decimal_mark_or_an_order_of_dates_in_doubt_is_refused_beside_a_stray_too(cells):
    with pytest.raises(ValueError, match=r"Column 'c' holds '[0-9]"):
        regressor().fit({"c": [*cells, "pending"] * 3}, range(3 * len(cells) + 3))


def test_the_parameters_choose_one_reading():
    X, y = ages()
    assert kinds(regressor(cat_features=["age"]).fit(X, y)) == ["category"]
    X, y = labels()
    assert kinds(regressor(n_estimators=2).fit(X, y)) == ["category", "text"]
    assert kinds(regressor(n_estimators=2, text_features=[0]).fit(X, y)) == ["text"]


def test_a_monotone_constraint_holds_for_the_whole_column():
    X, y = ages()
    y = y + 3 * (X.age == "40")
    model = regressor(monotone_constraints={"age": 1}).fit(X, y)
    grid = {"age": [*map(str, range(18, 90))], "x": [0] * 72}
    assert (
        np.diff(model.predict(grid)).min() >= 0 > np.diff(regressor().fit(X, y).predict(grid)).min()
    )
    with warnings.catch_warnings(action="error"):
        assert model.predict({"age": ["Unknown"] * 20, "x": [0] * 20}) == pytest.approx(20, abs=1)
    more = regressor(n_estimators=2, monotone_constraints={"age": 1}).fit(X, y, init_model=model)
    assert np.diff(more.predict(grid)).min() >= 0


def test_interaction_constraints_keep_all_readings_of_a_column_apart_from_others():
    X, y = ages()
    model = regressor(interaction_constraints=[["age"], ["x"]]).fit(X, y * X.x)
    at = [model.predict(X.assign(x=x)) for x in (-1, 1)]
    assert np.ptp(at[1] - at[0]) < 1e-6


def dated():
    days = pd.date_range("2020-01-01", periods=400)
    X = pd.DataFrame({"day": ["pending", *days.strftime("%d/%m/%Y")[1:]] * 2})
    return X, np.tile(np.append(9, days.day_of_week[1:]), 2)


TABLES = {"number": ages, "text": labels, "date": dated}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_all_that_a_model_tells_treats_the_readings_as_one_column(table, tmp_path):
    X, y = table()
    fitted = regressor(n_estimators=20).fit(X, y)
    fitted.save_model(tmp_path / "m.gpb")
    model, rows = load_model(tmp_path / "m.gpb"), X[:40]
    expected, shap = fitted.predict(rows), model.shap_values(rows)
    assert content(model) == content(fitted) and len(kinds(fitted)) == 2
    assert [model.predict(row).item() for row in rows.to_dict("records")] == expected.tolist()
    assert [one["name"] for one in model.columns] == [*X] and model.feature_importances_[0] > 0.9
    assert shap.shape == (40, X.shape[1] + 1) and shap.sum(axis=1) == pytest.approx(expected)
    assert model.shap_interaction_values(rows).sum(axis=2) == pytest.approx(shap[:, :-1])
    model.export_json(tmp_path / "m.json")
    assert len(json.loads((tmp_path / "m.json").read_text())["columns"]) == X.shape[1]


def test_partial_dependence_sets_all_readings_together():
    X, y = ages()
    model = regressor().fit(X, y)
    (curve, *_) = plots.plot_partial_dependence(model, X[:1_000], "age").lines
    age, mean = curve.get_xydata()[30]
    assert mean == pytest.approx(model.predict(X[:1_000].assign(age=int(age))).mean())


def through_onnx(model, path, **columns):
    model.export_onnx(path / "m.onnx")
    inputs = {name: np.asarray(cells)[:, None] for name, cells in columns.items()}
    return onnxruntime.InferenceSession(path / "m.onnx").run(None, inputs)[0]


def test_onnx_takes_numbers_and_their_strays_in_one_input(tmp_path):
    model = regressor().fit(*ages(step=2))
    texts = np.array(["20", "21", "33.5", "-1e3", "Unknown", "new", ""], object)
    expected = model.predict({"age": texts, "x": np.zeros(7)})
    assert through_onnx(model, tmp_path, age=texts, x=np.zeros(7)) == pytest.approx(expected)


def test_onnx_takes_a_date_beside_strays_as_its_seconds(tmp_path):
    model = regressor().fit(*dated())
    expected = model.predict({"day": ["pending", "03/02/2020"]})
    seconds = str(int(pd.Timestamp("2020-02-03").timestamp()))
    found = through_onnx(model, tmp_path, day=np.array(["pending", seconds], object))
    assert found == pytest.approx(expected)


def test_onnx_knows_the_words_of_labels_and_refuses_where_new_texts_are_usual(tmp_path):
    texts, y = sentences(200, 0)
    model, known = regressor().fit({"c": texts * 3}, np.tile(y, 3)), np.array(texts, object)
    with pytest.warns(UserWarning, match=r"only a new level.*cat_features=\['c'\]"):
        assert through_onnx(model, tmp_path, c=known) == pytest.approx(model.predict({"c": known}))
    model.fit({"c": texts + texts[:20]}, np.append(y, y[:20]))
    with pytest.raises(ValueError, match=r"words of the column 'c'.*cat_features"):
        model.export_onnx(tmp_path / "m.onnx")


def test_an_evaluation_set_with_new_levels_gets_the_models_score():
    def table(values):
        x = np.random.default_rng(0).choice(values, 600)
        return pd.DataFrame({"c": x.astype(str)}), x + 4.0 * (x % 4 == 2)

    X, y = table(range(12))
    model = regressor(n_estimators=20).fit(*table(range(0, 12, 2)), eval_set=(X, y))
    logged = model.evals_result_["validation_0"]["rmse"][model.n_estimators_ - 1]
    assert logged == pytest.approx(np.sqrt(np.mean((model.predict(X) - y) ** 2)), rel=1e-4)


@pytest.mark.parametrize("endings", [(":(", ":)"), ("👎", "👍🏽"), ("A-", "A+"), ("5€", "5$")])
@pytest.mark.parametrize("glued", [False, True])
def test_symbols_and_emoji_are_tokens(endings, glued):
    def table(seed):
        texts, y = sentences(400, seed, endings)
        return {"c": ["".join(one.rsplit(" ", 1)) if glued else one for one in texts]}, y

    assert GPUBoostClassifier(**QUICK).fit(*table(0)).score(*table(1)) == 1


def test_the_rules_cut_a_text_as_the_format_says():
    text = "Ｇood, isn't it?! :-) ❤️好吃"  # noqa: RUF001
    assert " ".join(RULE.words(text)) == "good isn t it ? ! : - ) ❤ 好 吃"
    assert " ".join(RULE_OF_FORMAT_2.words(text)) == "good isn t it ? ! ❤️ 好 吃"


@pytest.mark.parametrize("n_first", [10, 400], ids=["after a category", "after a text"])
def test_a_continued_fit_learns_new_words_and_leaves_the_first_trees_as_they_were(n_first):
    def table(n, seed, endings):
        texts, y = sentences(n, seed, endings)
        return {"c": texts * (400 // n)}, np.tile(y, 400 // n)

    first = GPUBoostClassifier(**QUICK | {"n_estimators": 3})
    first.fit(*table(n_first, 0, ("awful", "great")))
    model = GPUBoostClassifier(**QUICK).fit(*table(400, 1, ("dire", "superb")), init_model=first)
    assert model.score(*table(400, 2, ("dire", "superb"))) == 1
    both = {"c": [f"{text} dire" for text in sentences(50, 0)[0]]}
    if n_first == 400:
        assert np.array_equal(model.predict_raw(both, n_trees=3), first.predict_raw(both))


def test_a_continued_fit_without_new_words_adds_no_vocabulary():
    first = regressor(n_estimators=3).fit(*reviews())
    model = regressor(n_estimators=3).fit(*reviews(), init_model=first)
    assert model.columns_[0]["levels"] == first.columns_[0]["levels"]


@pytest.mark.parametrize("settings", [{}, {"cat_features": ["age"]}])
def test_a_continued_fit_adds_to_a_model_of_several_readings(settings):
    (X, y), (new, new_y) = ages(step=2), ages(seed=1)
    first = regressor(n_estimators=3).fit(X, y)
    model = regressor(**settings).fit(new.iloc[:, ::-1], new_y, init_model=first)
    assert model.predict(X, n_trees=3) == pytest.approx(first.predict(X))
    assert model.score(new, new_y) > 0.98
