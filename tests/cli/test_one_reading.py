"""A file means the same through pandas, polars and the command line."""

import warnings

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

from gpuboost import GPUBoostRegressor, load_model

N = 240
SETTINGS = {"n_estimators": 12, "learning_rate": 0.5, "colsample_bylevel": 1.0, "max_depth": 4}
OPTIONS = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in SETTINGS.items())


def moments(rng, unit):
    return pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, N), unit)


COLUMNS = {
    "floats": lambda rng: rng.normal(size=N).round(4) * 8,
    "integers": lambda rng: pd.array(rng.integers(-50, 5_000, N), "Int64"),
    "flags": lambda rng: pd.array(rng.random(N) < 0.5, "boolean"),
    "words": lambda rng: rng.choice(["red", "Köln", "a, b", 'say "x"', "two\nlines"], N),
    "padded words": lambda rng: rng.choice(["WD ", "New", "COD"], N),
    "None": lambda rng: rng.choice(["None", "BrkFace", "Stone"], N),
    "codes": lambda rng: rng.choice(["020", "060", "120", "A1"], N),
    "question marks": lambda rng: np.where(rng.random(N) < 0.1, "?", rng.integers(0, 99, N)),
    "days": lambda rng: moments(rng, "D"),
    "hours": lambda rng: moments(rng, "h"),
    "zoned": lambda rng: moments(rng, "h").tz_localize("UTC"),
    "days as text": lambda rng: moments(rng, "D").strftime("%d.%m.%Y"),
    "money": lambda rng: [f"${amount:,.2f}" for amount in rng.uniform(0, 9_000, N)],
}
DOUBTFUL = {
    "ages": lambda rng: np.where(rng.random(N) < 0.1, "Unknown", rng.integers(18, 50, N)),
    "bounds": lambda rng: rng.choice(["<1", *map(str, range(1, 21)), ">20"], N),
    "prices": lambda rng: np.where(rng.random(N) < 0.1, "ask", rng.integers(0, 999, N) / 8),
    "due": lambda rng: np.where(rng.random(N) < 0.1, "soon", moments(rng, "D").astype(str)),
    "labels": lambda rng: [f"{a} {b} :)" for a, b in rng.choice([*"abcdefg"], (N, 2))],
    "notes": lambda rng: [
        " ".join(rng.choice([*"abcdefgh"], 7)) if row % 3 else "no comment" for row in range(N)
    ],
}


def random_table(seed):
    rng = np.random.default_rng(seed)
    names = rng.permutation(list(COLUMNS))[:4].tolist()
    names = rng.permutation([*names, *rng.permutation(list(DOUBTFUL))[:2]]).tolist()
    frame = pd.DataFrame({name: (COLUMNS | DOUBTFUL)[name](rng) for name in names})
    y = sum(pd.factorize(frame[name], sort=True)[0] / frame[name].nunique() for name in names)
    for name in names[:3]:
        if name != "None":  # which pandas would merge with the missing values
            frame.loc[rng.random(N) < 0.1, name] = None
    return frame.assign(y=(y * 64).round() / 64)


def in_python(X):
    features = [name for name in getattr(X, "column_names", None) or X.columns if name != "y"]
    return GPUBoostRegressor(**SETTINGS).fit(nw.from_native(X).select(features).to_native(), X["y"])


@pytest.mark.filterwarnings("error::UserWarning", "ignore:Column .* has cells that spell no")
@pytest.mark.parametrize("seed", range(12))
def test_a_model_from_any_reader_predicts_the_same_through_every_reader(gpuboost, seed):
    table = random_table(seed)
    table.to_csv("t.csv", index=False)
    table.to_parquet("t.parquet")
    frames = [
        pd.read_csv("t.csv"),
        pl.read_csv("t.csv"),
        pl.read_csv("t.csv", try_parse_dates=True),
    ]
    frames += [
        pd.read_parquet("t.parquet"),
        pl.read_parquet("t.parquet"),
        pq.read_table("t.parquet"),
    ]
    for number, frame in enumerate(frames):
        in_python(frame).save_model(f"{number}.gpb")
    frames.append(frames[-1].drop_columns("y").to_pylist())
    GPUBoostRegressor(**SETTINGS).fit(frames[-1], table.y).save_model(f"{len(frames) - 1}.gpb")
    for name in ("csv", "parquet"):
        gpuboost(f"fit t.{name} --target y --no-score {OPTIONS} -o {name}.gpb")
    of_each_model = []
    for name in (*range(len(frames)), "csv", "parquet"):
        model = load_model(f"{name}.gpb")
        first, *others = [model.predict(frame) for frame in frames]
        others += [
            gpuboost(f"predict {name}.gpb t.{kind}").table().prediction
            for kind in ("csv", "parquet")
        ]
        assert [np.array_equal(first, other) for other in others] == [True] * len(others), name
        of_each_model.append(first)
    assert np.corrcoef(of_each_model[0], table.y)[0, 1] > 0.8
    assert [np.array_equal(of_each_model[0], one) for one in of_each_model] == [True] * 9


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_codes_that_a_reader_makes_numbers_keep_their_levels_or_get_a_warning(gpuboost, read):
    for codes, merged in ((["020", "060", "120"], False), (["007", "7", "12"], True)):
        pd.DataFrame({"c": codes * 50, "y": [0.5, 9, 3] * 50}).to_csv("t.csv", index=False)
        gpuboost(f"fit t.csv --target y --no-score {OPTIONS}")
        expected = gpuboost("predict model.gpb t.csv").table().prediction
        with warnings.catch_warnings(record=True, action="always") as warned:
            found = load_model("model.gpb").predict(read("t.csv"))
        assert (len(warned), np.array_equal(found, expected)) == (merged, not merged)
