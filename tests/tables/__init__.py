"""Small generated tables that many tests share."""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse

from gpuboost.model import storage
from gpuboost.model.record import without_record


def mixed(n=300, seed=0):
    """Numbers with gaps, a few-valued number, and categories of 3 and 40 levels; and a signal."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n))
    hour, colour, shop = rng.integers(0, 5, n), rng.integers(0, 3, n), rng.integers(0, 40, n)
    signal = (
        a - b + (colour == 1) + np.sin(shop) + (hour % 2) * (colour - 1) + rng.normal(0, 0.3, n)
    )
    X = pd.DataFrame(
        {
            "a": a,
            "b": np.where(rng.random(n) < 0.1, np.nan, b),
            "hour": hour,
            "colour": np.array(["red", "green", None], object)[colour],
            "shop": [f"s{number}" for number in shop],
        }
    )
    return X, signal


def linear(n=400, seed=0):
    X = np.random.default_rng(seed).normal(size=(n, 3))
    return X, 2 * X[:, 0] + X[:, 1]


def classes_of(signal, count):
    return np.searchsorted(np.quantile(signal, np.arange(1, count) / count), signal)


def content(fitted):
    """The bytes of a model, which are equal only if every bit of it is. The record of its
    training is left out, since different parameters may give one model."""
    ensemble = getattr(fitted, "model_", fitted).ensemble
    return storage.to_bytes(replace(ensemble, info=without_record(ensemble.info)))


def customers(n_customers, n_visits=4, seed=0):
    """Adjacent rows repeat a customer's own columns and label. Also each row's customer."""
    rng = np.random.default_rng(seed)
    own = rng.normal(size=(n_customers, 4))
    label = own[:, 0] + rng.logistic(size=n_customers) > 0
    who = np.repeat(np.arange(n_customers), n_visits)
    X = pd.DataFrame(own[who], columns=[*"abcd"]).assign(basket=rng.random(len(who)))
    return X, label[who], who


def daily(n_days=900, n_shops=1, seed=0):
    """Sales that follow the weekday, the shop and a level that wanders; sorted by date."""
    rng = np.random.default_rng(seed)
    day, shop = np.divmod(np.arange(n_days * n_shops), n_shops)
    level = np.cumsum(rng.normal(0, 0.3, n_days))
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")
    X = pd.DataFrame({"when": when, "shop": shop.astype(str)})
    return X, level[day] + 2.0 * (day % 7 > 4) + shop + rng.normal(0, 0.2, len(day))


def reviews(n=400, seed=0, words=("good", "bad", "not")):
    """Texts whose few telling words stand among others, and their signal."""
    rng = np.random.default_rng(seed)
    filler = [f"{a}{b}o" for a in "bcdfg" for b in "aeiu"]
    moods, negated = rng.integers(0, 2, n), rng.random(n) < 0.3
    texts = [
        " ".join(
            [*rng.choice(filler, 3), *[words[2]] * int(no), words[mood], *rng.choice(filler, 3)]
        )
        for mood, no in zip(moods, negated, strict=True)
    ]
    return pd.DataFrame({"review": texts, "x": rng.normal(size=n)}), (moods == negated) * 2.0 - 1


def embedded(n=400, width=24, seed=0):
    """Vectors whose signal is spread over all parts."""
    parts = np.random.default_rng(seed).normal(size=(n, width)).astype(np.float32)
    return pd.DataFrame({"vector": list(parts)}), parts @ np.resize([1.0, -1.0], width) / width**0.5


def sparse_table(n=300, width=130, seed=0, dense=2):
    """Mostly zeros, with negative and missing entries, after some `dense` columns."""
    rng = np.random.default_rng(seed)
    X = rng.choice([-2.0, 1.0, 3.0, np.nan], (n, width), p=[0.3, 0.3, 0.3, 0.1])
    X[rng.random(X.shape) > 0.06] = 0
    X[:, :dense] = rng.normal(size=(n, dense))
    return scipy.sparse.csr_array(X), np.nan_to_num(X[:, ::13], nan=5).sum(axis=1)


def censored(table, seed=0):
    """The signal as the logarithm of a time, which is exact, or bounded below, above or both."""
    X, signal = table
    rng, time = np.random.default_rng(seed), 100 * np.exp(signal / 2)
    kind, slack = rng.integers(0, 4, len(time)), 1.01 + rng.exponential(size=len(time)) ** 2 / 2
    lower = np.choose(kind, [time, time / slack, 0 * time, time / slack])
    return X, np.column_stack([lower, np.choose(kind, [time, np.inf * time, *[time * slack] * 2])])


def floats_with_nan(table, seed=0):
    """Three positive targets, of which a third are missing."""
    X, signal = table
    y = np.exp(np.column_stack([signal / 3, -signal / 4, np.sin(signal)]))
    return X, np.where(np.random.default_rng(seed).random(y.shape) < 0.33, np.nan, y)
