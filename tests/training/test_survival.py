import numba
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gpuboost import GPUBoostRegressor
from gpuboost.backends.cpu.censored import censored_derivatives, mean_censored_loss
from gpuboost.backends.structs import Distribution
from gpuboost.metrics.concordance import concordance
from tests.tables import censored, content, linear, mixed

NOISES = {  # each with the median 0
    "normal": stats.norm(),
    "logistic": stats.logistic(),
    "extreme": stats.gumbel_l(-np.log(np.log(2))),
}


def loss_by_scipy(name, low, high):
    noise = NOISES[name]
    with np.errstate(all="ignore"):
        above = noise.logsf(low) + np.log1p(-np.exp(noise.logsf(high) - noise.logsf(low)))
        below = noise.logcdf(high) + np.log1p(-np.exp(noise.logcdf(low) - noise.logcdf(high)))
        return -np.select([low == high, low > -high], [noise.logpdf(low), above], below)


def bounds_of_every_kind(name):
    ends = [-9, -4, -1.5, -0.1, 0, 0.3, 2, *([4] if name == "extreme" else [7, 15])]
    pairs = [(end, end + width) for end in ends for width in (0, 0.01, 0.2, 0.3, 1, 5, np.inf)]
    return np.float32([*pairs, *((-np.inf, end) for end in ends)]).astype(float).T


@pytest.mark.parametrize("name", NOISES)
def test_the_loss_is_scipys_and_its_derivatives_agree_with_finite_differences(name):
    low, high = bounds_of_every_kind(name)
    step, number = 1e-3, int(Distribution[name.upper()])
    below, at, above = (loss_by_scipy(name, low - z, high - z) for z in (-step, 0, step))
    pairs = np.clip([low, high], -1e30, 1e30).T
    losses = [mean_censored_loss(number, *pair[:, None], np.ones(1)) for pair in pairs]
    assert losses == pytest.approx(at, rel=1e-5, abs=1e-5)
    derive = numba.njit(lambda low, high: censored_derivatives(number, low, high))
    pulls, hessians = np.array([derive(*pair) for pair in np.float32(pairs)]).T
    assert -pulls == pytest.approx((above - below) / (2 * step), rel=1e-4, abs=1e-5)
    assert hessians == pytest.approx((above - 2 * at + below) / step**2, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("name", NOISES)
def test_the_metric_is_the_likelihood_of_the_times(name):
    X, y = censored(mixed())
    weights = np.random.default_rng(0).exponential(size=len(y))
    model = GPUBoostRegressor(
        loss="aft", aft_loss_distribution=name, aft_loss_distribution_scale=0.7
    )
    model.set_params(n_estimators=5).fit(X, y, eval_set=(X, y), sample_weight_eval_set=weights)
    with np.errstate(divide="ignore"):
        low, high = np.log(y / model.predict(X)[:, None]).T / 0.7
        stretch = np.where(low == high, np.log(0.7 * y[:, 0]), 0)
    losses = loss_by_scipy(name, low, high) + stretch
    assert model.validation_scores_["aft_nll"] == pytest.approx(
        np.average(losses, weights=weights), rel=1e-5
    )


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("normal", {}),
        ("logistic", {"n_estimators": 200}),
        ("extreme", {"boosting_type": "ordered", "n_estimators": 200}),
    ],
)
def test_the_median_is_found_though_half_the_times_are_censored(name, settings):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (4_000, 1))
    time = np.exp(4 + X[:, 0] + 0.3 * NOISES[name].rvs(4_000, random_state=rng))
    end = np.exp(rng.normal(5, 1, 4_000))
    y = np.minimum(time, end), np.where(time < end, time, np.inf)
    model = GPUBoostRegressor(loss="aft", aft_loss_distribution=name, **settings).fit(X, y)
    assert model.predict([[0], [1], [2]]) == pytest.approx(np.exp([4, 5, 6]), rel=0.08)
    assert model.params_["aft_loss_distribution_scale"] == pytest.approx(0.3, rel=0.15)


def test_a_category_of_many_levels_is_learnt_from_bounds():
    model = GPUBoostRegressor(loss="aft", n_estimators=100).fit(*censored(mixed(2_000)))
    assert model.score(*censored(mixed(seed=1))) > 0.9 and model.feature_importances_[4] > 0.05


def test_the_chosen_parameters_give_the_model_again_and_a_continued_model_keeps_the_noise():
    X, y = censored(linear())
    model = GPUBoostRegressor(loss="aft", aft_loss_distribution="logistic", max_depth=2).fit(X, y)
    again = GPUBoostRegressor(loss="aft", aft_loss_distribution="logistic", **model.params_)
    assert content(again.fit(X, y)) == content(model)
    more = GPUBoostRegressor(loss="aft", n_estimators=3).fit(X, y, init_model=model)
    for option in ("aft_loss_distribution", "aft_loss_distribution_scale"):
        assert more.model_.ensemble.info[option] == model.model_.ensemble.info[option]


def test_with_the_length_set_an_evaluation_set_only_logs():
    model, (X, y) = GPUBoostRegressor(loss="aft", n_estimators=3), censored(linear())
    assert content(model.fit(X, y)) == content(model.fit(X, y, eval_set=(X[:50], y[50:100])))


def test_the_columns_of_a_file_may_be_named_as_bounds(tmp_path):
    X, y = censored(mixed())
    X.assign(first=y[:, 0], last=y[:, 1]).to_parquet(tmp_path / "times.parquet")
    model = GPUBoostRegressor(loss="aft", n_estimators=3, aft_loss_distribution_scale=1)
    expected = content(model.fit(X, pd.DataFrame(y, columns=["first", "last"])))
    assert content(model.fit(tmp_path / "times.parquet", ["first", "last"])) == expected


def test_concordance_counts_the_pairs_whose_order_is_known():
    rng = np.random.default_rng(0)
    lower = rng.integers(1, 9, 200) * 1.0
    upper = lower + rng.choice([0, 0, 2, np.inf], 200)
    predicted, weights = rng.integers(0, 6, 200) + lower, rng.random(200)
    exact_ties = (upper[:, None] == lower) & (lower == upper)
    known = ((upper[:, None] <= lower) & ~exact_ties) * np.outer(weights, weights)
    right = (1 + np.sign(predicted - predicted[:, None])) / 2
    found = concordance(np.column_stack([lower, upper]), predicted, weights)
    assert found == pytest.approx(np.average(right, weights=known))


def test_concordance_can_stop_a_fit():
    model = GPUBoostRegressor(
        loss="aft", eval_metric="concordance", early_stopping_rounds=3, n_estimators=30
    )
    held_out = censored(linear(seed=1))
    model.fit(*censored(linear()), eval_set=held_out)
    assert model.validation_scores_["concordance"] == pytest.approx(model.score(*held_out))


@pytest.mark.parametrize(
    ("y", "words"),
    [
        ([[5, 1], [7, 0], [2, 1]], r"upper bound below .* np.where\(event"),
        ([[5, 5], [7, -1], [2, 2]], "row 1.* inf if it is censored"),
        ([[5, 5], [7, np.nan], [2, 2]], "NaN, first in row 1"),
        ([[0, 0], [7, 7], [2, 2]], "not positive"),
        ([[5, np.inf]] * 3, "every training row is censored"),
        ([[1, 2, 3]] * 3, "two columns"),
    ],
)
def test_impossible_bounds_are_refused_with_the_cure(y, words):
    with pytest.raises(ValueError, match=words):
        GPUBoostRegressor(loss="aft").fit([[0], [1], [2]], y)
