"""Predicting from the JSON export alone, by the rules of docs/model-format.md."""

import json
import math
import unicodedata
from bisect import bisect_left
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, load_model
from tests.explain.forests import deep_model, rows_for
from tests.model.test_storage import FORMATS
from tests.tables import classes_of, daily, embedded, mixed, reviews


def exported(model, tmp_path):
    model.export_json(tmp_path / "m.json")
    return json.loads((tmp_path / "m.json").read_text("utf-8"), parse_constant=pytest.fail)


def number_of(cell, column, name):
    if name == "length":
        return None if cell is None else len(cell)
    if name.startswith("part "):
        return cell[int(name[5:])]
    if column["kind"] == "ordinal":
        return column["level_names"].index(cell) if cell in column["level_names"] else None
    if column["kind"] == "datetime":
        day = datetime.fromisoformat(str(cell)).replace(tzinfo=UTC)
        calendar = {"month": day.month, "day": day.day, "weekday": day.weekday(), "hour": day.hour}
        return calendar.get(name, day.timestamp())
    return cell


def terms_of(cell, column, number):
    if column["kind"] == "vector":
        steps = (round(32 * (x - c) / s) for x, (c, s) in zip(cell, column["scales"], strict=True))
        return {place: min(max(step, -127), 127) for place, step in enumerate(steps)}
    vocabulary, spaced = column["vocabularies"][number], ""
    for character in unicodedata.normalize("NFKC", cell or "").casefold():
        single, separator = (
            any(first <= ord(character) <= last for first, last in vocabulary[key])
            for key in ("singles", "separators")
        )
        spaced += f" {character} " if single else " " if separator else character
    tokens = {*spaced.split(), *map(" ".join, pairwise(spaced.split()))}
    places = [place for place, token in enumerate(vocabulary["tokens"]) if token in tokens]
    return {place: min(round(256 / math.sqrt(len(places))), 127) for place in places}


def code_of(cell, column):
    known = [level for level in (cell, "<other values>") if level in column["level_names"]]
    return column["level_names"].index(known[0]) if known else math.inf


def result_of(part, row, columns, earlier):
    """A bin, or a table's entry, which may be None."""
    cell, column = row.get(part.get("column")), columns.get(part.get("column"))
    match part["kind"]:
        case "category":
            return code_of(cell, column) if code_of(cell, column) < part["size"] else None
        case "combination":
            code = earlier[part["factor"]]
            pair = earlier[part["parent"]], 1 if part["missing_is_lowest"] and not code else code
            pairs = [*zip(part["parent_entries"], part["factor_codes"], strict=True)]
            return pairs.index(pair) if pair in pairs else None
        case "lookup":
            return part["bins"][-1 if earlier[part["table"]] is None else earlier[part["table"]]]
        case "numeric":
            value = number_of(cell, column, part["input"])
        case "rotated":
            across, up = part["coordinates"]
            both = across[earlier[part["first"]]], up[earlier[part["second"]]]
            value = None if None in both else sum(both)
        case "projection":
            terms = terms_of(cell, column, part["vocabulary"])
            value = sum(part["weights"][place] * term for place, term in terms.items())
    return 0 if value is None else 1 + bisect_left([*map(float, part["borders"])], value)


def predict_raw(dump, row):
    columns, results = {column["name"]: column for column in dump["columns"]}, []
    for part in dump["parts"]:
        results.append(result_of(part, row, columns, results))
    raw = np.array(dump["bias"])
    for shift in dump["unseen_level_shifts"]:
        if code_of(row[shift["column"]], columns[shift["column"]]) >= shift["size"]:
            raw += shift["value"]
    for node in dump["trees"]:
        while "if" in node:
            (low, high), found = node["bins"], results[dump["feature_parts"][node["feature"]]]
            node = node["then" if low <= found <= high else "else"]
        raw += node["value"]
    return raw


def assert_predicts_alike(dump, model, X):
    rows = X.astype(object).where(X.notna(), None).to_dict("records")
    found = np.array([predict_raw(dump, row) for row in rows])
    assert found == pytest.approx(model.predict_raw(X).reshape(found.shape), abs=1e-9)


def every_kind(seed, words=("good", "bad", "not")):
    (X, y), (texts, mood) = mixed(400, seed), reviews(400, seed, words)
    (vectors, length), (days, sales) = embedded(400, 4, seed), daily(400, seed=seed)
    size = pd.Categorical.from_codes(np.arange(400) % 3, ["S", "M", "L"], ordered=True)
    X = X.assign(review=texts["review"], vector=vectors["vector"], when=days["when"], size=size)
    X.loc[::9, "a"] = -np.inf
    return X.rename(columns={"b": 'b "\U0001f600'}), y + mood + length + sales + size.codes


def test_the_file_alone_predicts_every_kind_of_part(tmp_path):
    settings = {"n_estimators": 30, "max_depth": 4, "validation_split": "random"}
    (X, y), (more, more_y) = every_kind(0), every_kind(1, ("fine!", "awful", "not"))
    first = GPUBoostClassifier(**settings).fit(X, classes_of(y, 3))
    model = GPUBoostClassifier(**settings, grow_policy="depthwise", monotone_constraints={})
    model.fit(more, classes_of(more_y, 3), init_model=first)
    dump = exported(model, tmp_path)
    assert len({part["kind"] for part in dump["parts"]}) == 6 and dump["unseen_level_shifts"]
    assert dump["training"]["parameters"]["grow_policy"] == "depthwise"
    new = pd.concat([every_kind(2)[0][:20], more[:10]], ignore_index=True)
    new.loc[::4, ["colour", "shop"]] = "unseen"
    new.loc[1::5, ["a", "hour"]] = np.nan
    assert_predicts_alike(dump, model, new)


@pytest.mark.filterwarnings("ignore:.*never met")
def test_the_file_alone_predicts_a_deep_tree_and_an_earlier_format(tmp_path):
    deep = deep_model(2_000, 64, 6)
    X = pd.DataFrame(rows_for(deep, 20), columns=deep.feature_names)
    assert_predicts_alike(exported(deep, tmp_path), deep, X)
    earlier = load_model(FORMATS / "2-words.gpb")
    X = pd.DataFrame(json.loads((FORMATS / "2-words.json").read_text())["rows"])
    assert_predicts_alike(exported(earlier, tmp_path), earlier, X)


def test_a_function_stands_in_the_export_by_its_name(tmp_path):
    def squared(y, raw):
        return raw - y, raw * 0 + 1

    dump = exported(GPUBoostRegressor(n_estimators=1, loss=squared).fit(*mixed()), tmp_path)
    assert dump["training"]["parameters"]["loss"] == "<squared>"
