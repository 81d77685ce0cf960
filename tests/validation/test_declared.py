"""What a user declares of new rows is obeyed, and gets the best model for that case."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, root_mean_squared_error

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, OrderedTargetEncoder
from tests.tables import content, customers, daily, linear, mixed

pytestmark = pytest.mark.filterwarnings("error:The score depends")
QUICK = {"n_estimators": 60, "learning_rate": 0.3}


def assert_right_and_honest(model, X_new, y_new):
    loss = log_loss(y_new, model.predict_proba(X_new))
    assert loss < 0.66  # a constant has 0.693, and the truth 0.60
    assert model.validation_scores_["log_loss"] == pytest.approx(loss, rel=0.1)


@pytest.mark.parametrize(("n_customers", "n_visits"), [(3_000, 4), (300, 3), (250, 20)])
def test_adjacent_rows_of_a_customer_are_not_memorised(n_customers, n_visits):
    X, y, _ = customers(n_customers, n_visits)
    model = GPUBoostClassifier(validation_split="adjacent").fit(X, y)
    assert_right_and_honest(model, *customers(3_000, 1, seed=1)[:2])
    assert model.validation_split_["held_out"] == "adjacent"


def test_declared_runs_need_no_sign_in_the_columns(divisions):
    X, y = linear(2_000)
    model = GPUBoostRegressor(n_estimators=1, validation_fraction=0.2, validation_split="adjacent")
    ((_, held),) = model.fit(X, y, offset=np.arange(2_000)) and divisions
    assert len(held) == 400 and np.count_nonzero(np.diff(np.sort(held)) > 1) < 20


def test_declared_random_rows_let_the_trees_learn_each_customer():
    X, y, _ = customers(300, 8)
    model = GPUBoostClassifier(validation_split="random").fit(X, y)
    again = X.assign(basket=np.random.default_rng(1).random(len(X)))
    assert log_loss(y, model.predict_proba(again)) < 0.1
    assert model.validation_split_["cautious"] == {}


def test_an_unknown_split_is_refused():
    with pytest.raises(ValueError, match="validation_split must be 'auto' or 'random'"):
        GPUBoostRegressor(validation_split="kfold").fit(*linear())


def test_groups_keep_scattered_rows_from_being_memorised():
    (X, y, who), order = customers(600, 8), np.random.default_rng(0).permutation(4_800)
    X["name"] = who.astype(str)
    model = GPUBoostClassifier().fit(X.iloc[order], y[order], groups=X["name"].iloc[order])
    X_new, y_new, _ = customers(3_000, 1, seed=1)
    assert_right_and_honest(model, X_new.assign(name="new"), y_new)


@pytest.mark.parametrize("n_groups", [2, 7, 90])
@pytest.mark.parametrize("settings", [{}, {"n_estimators": 2, "validation_fraction": 0.4}])
def test_no_group_is_on_both_sides(divisions, settings, n_groups):
    (X, y), group = linear(), np.random.default_rng(0).integers(0, n_groups, 400)
    GPUBoostRegressor(max_depth=1, **settings).fit(X, y + group, groups=group, offset=group)
    assert divisions and not any(set(kept) & set(held) for kept, held in divisions)


@pytest.mark.parametrize(
    ("groups", "message"),
    [([1] * 400, "one value"), ([1, 2], "groups 2"), ([None, "a"] * 200, "groups contains")],
)
def test_unusable_groups_are_refused(groups, message):
    with pytest.raises(ValueError, match=message):
        GPUBoostRegressor().fit(*linear(), groups=groups)


def test_groups_may_name_a_column_of_a_parquet_file(tmp_path):
    X, y, who = customers(50)
    X.assign(y=y, who=who).to_parquet(tmp_path / "visits.parquet")
    model = GPUBoostClassifier(**QUICK)
    expected = content(model.fit(X, pd.Series(y, name="y"), groups=who))
    assert content(model.fit(tmp_path / "visits.parquet", "y", groups="who")) == expected


@pytest.mark.parametrize("split", ["auto", "adjacent"])
def test_a_rare_class_is_spread_evenly(divisions, split):
    X, y = linear(8_000)
    rare = y > np.sort(y)[-51]
    model = GPUBoostClassifier(n_estimators=1, validation_fraction=0.2, validation_split=split)
    ((_, held),) = model.fit(X, rare, offset=rare * 1.0) and divisions
    assert len(held) == pytest.approx(1_600, abs=80) and held.sum() == pytest.approx(10, abs=2)


def test_the_encoder_shows_a_row_no_label_of_its_own_group():
    X, y, groups = {"x": [*"aaaab"]}, np.array([1.0, 2, 3, 4, 5]), [7, 8, 7, 8, 8]
    encoded = OrderedTargetEncoder(has_time=True).fit_transform(X, y, groups=groups)
    assert encoded[:, 0] == pytest.approx([3, (1 + 3 + 3) / 3, 3, (1 + 3 + 3) / 3, 3])


ORDERS = {
    "ascending": lambda X: X.index,
    "descending": lambda X: X.index[::-1],
    "one series after another": lambda X: X.sort_values(["shop", "when"]).index,
    "shuffled": lambda X: np.random.default_rng(0).permutation(len(X)),
    "with late records": lambda X: np.argsort(
        X.index + np.random.default_rng(0).random(len(X)) * 9
    ),
}


@pytest.mark.parametrize("order", ORDERS)
def test_the_last_rows_are_those_of_the_last_dates(divisions, order):
    X, y = daily(200, 3)
    rows = ORDERS[order](X)
    day = np.asarray(rows) // 3
    GPUBoostRegressor(max_depth=1, validation_split="last").fit(
        X.iloc[rows], y[rows] + day, offset=day
    )
    assert divisions and all(kept.max() < held.min() for kept, held in divisions)
    assert max(held.max() for _, held in divisions) == 199


def test_the_last_rows_go_by_the_date_that_sorts_them_and_without_one_by_position(divisions):
    X, y = daily(300)
    X.insert(0, "born", np.random.default_rng(0).permutation(X["when"]))
    model = GPUBoostRegressor(n_estimators=1, validation_fraction=0.2, validation_split="last")
    model.fit(X, y, offset=np.arange(300)).fit(linear(300)[0], y, offset=np.arange(300))
    assert [sorted(held) for _, held in divisions] == [[*range(240, 300)]] * 2


@pytest.mark.parametrize("way", ["has_time=False", "random", "groups"])
def test_dates_count_for_nothing_where_something_else_is_declared(divisions, way):
    (X, y), rows = daily(300), np.arange(300)
    model = GPUBoostRegressor(n_estimators=1, validation_fraction=0.2)
    model.set_params(has_time=False if way == "has_time=False" else "auto")
    model.set_params(validation_split="random" if way == "random" else "auto")
    model.fit(X, y, offset=rows, groups=rows % 30 if way == "groups" else None)
    ((_, held),) = divisions
    assert held.min() < 50


def test_a_forecast_claims_the_error_of_the_future_and_not_of_the_gaps():
    claimed, got = [], []
    for seed in range(3):
        X, y = daily(seed=seed)
        model = GPUBoostRegressor(max_depth=3, has_time=True).fit(X[:800], y[:800])
        claimed.append(model.validation_scores_["rmse"])
        got.append(root_mean_squared_error(y[800:], model.predict(X[800:])))
    assert 0.6 < np.mean(claimed) / np.mean(got) < 1.7 and min(claimed) > 1


def test_trials_keep_the_instant_for_a_trend_and_blur_it_for_passing_swings():
    (X, _), day = daily(1_500), np.arange(1_500)
    # Each swing ends just as a held-out part begins, and would be carried into it.
    swings = 9.0 * ((1_499 - day) % 300 < 15)
    for signal, kept in ((day / 50, True), (swings, False)):
        y = signal + 4 * (day % 7)
        model = GPUBoostRegressor(max_depth=3, validation_split="last").fit(X, y)
        assert model.params_["date_instants"] == kept
    assert content(GPUBoostRegressor(**model.params_).fit(X, y)) == content(model)


def test_one_odd_last_part_does_not_cut_a_fit_short():
    (X, y), rng = linear(2_000), np.random.default_rng(1)
    odd = np.where(np.arange(2_000) < 1_780, y, rng.normal(0, y.std(), 2_000))
    model = GPUBoostRegressor(has_time=True).fit(X, odd)
    assert model.score(*linear(seed=2)) > 0.9


def test_the_encoder_keeps_the_copies_of_an_oversampled_class_together():
    rows = np.append(np.arange(1_000), np.tile(np.arange(100), 8))
    encoded = OrderedTargetEncoder().fit_transform({"id": rows}, rows < 100)
    assert np.ptp(encoded) == 0


def test_the_levels_of_a_rare_label_are_no_copies():
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 4_000, 20_000)
    y = rng.random(20_000) < np.where(shop < 100, 0.4, 0.01)
    encoded = OrderedTargetEncoder().fit_transform({"shop": shop}, y)[:, 0]
    assert encoded[shop < 100].mean() > 5 * encoded[shop >= 100].mean()


@pytest.mark.parametrize("grow_policy", ["symmetric", "depthwise"])
def test_every_logged_score_is_the_models_also_with_unseen_levels(gpu, grow_policy):
    (X, y), (X_new, y_new) = mixed(), mixed(seed=1)
    y, X_new["colour"] = y + 8 * (X["colour"] == "red"), ["blue", "red", "blue"] * 100
    logs = []
    for device, n_trees in (("cpu", 30), ("cuda", 2)):
        model = GPUBoostRegressor(n_estimators=n_trees, learning_rate=0.3, max_depth=3)
        model.set_params(device=device, grow_policy=grow_policy).fit(X, y, eval_set=(X_new, y_new))
        error = root_mean_squared_error(y_new, model.predict(X_new))
        assert model.validation_scores_["rmse"] == pytest.approx(error, rel=1e-5)
        logs.append(model.evals_result_["validation_0"]["rmse"][:2])
    assert logs[0] == logs[1]


@pytest.mark.parametrize("settings", [{}, QUICK | {"validation_fraction": 0.3}])
def test_a_held_out_group_is_scored_as_the_model_scores_a_new_one(settings):
    (X, y), site = linear(1_200), np.arange(1_200) % 12
    X = pd.DataFrame(X).assign(site=site.astype(str))
    y = y + np.where(site % 2, 3, -3)
    model = GPUBoostRegressor(**settings).fit(X, y, groups=site)
    error = root_mean_squared_error(y, model.predict(X.assign(site="new")))
    assert model.validation_scores_["rmse"] == pytest.approx(error, rel=0.25)


def test_an_eval_set_chooses_the_length_and_its_best_iteration_is_kept():
    (X, y, _), order = customers(500), np.random.default_rng(0).permutation(2_000)
    X_new, y_new, _ = customers(2_000, 1, seed=1)
    model = GPUBoostClassifier().fit(X.iloc[order], y[order], eval_set=(X_new, y_new))
    log = model.evals_result_["validation_0"]["log_loss"]
    assert model.n_estimators_ == np.argmin(log) + 1 < len(log)
    assert_right_and_honest(model, X_new, y_new)
    assert model.validation_split_["scores"] == {"eval_set": model.validation_scores_}


def test_the_training_rows_as_an_eval_set_choose_nothing():
    X, y = mixed()
    watched, usual = GPUBoostRegressor().fit(X, y, eval_set=(X, y)), GPUBoostRegressor().fit(X, y)
    assert content(watched) == content(usual)
    assert watched.validation_scores_ == usual.validation_scores_
