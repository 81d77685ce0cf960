import numpy as np
import pytest
from scipy.special import expit, logsumexp
from sklearn.metrics import log_loss, ndcg_score, r2_score

from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor
from gpuboost.backends.cpu import CpuBackend
from tests.tables import classes_of, linear

QUICK = {"n_estimators": 150, "learning_rate": 0.15, "max_depth": 4}
MODES = [(b, g) for b in ("plain", "ordered") for g in ("symmetric", "depthwise")]


def margin(y, z):
    return (2 * y - 1) * z


def huber(y, z, delta):
    return np.where(abs(y - z) <= delta, (y - z) ** 2 / 2, delta * (abs(y - z) - delta / 2))


# Each loss of one row, from its definition, as a function of (y, raw output, its parameter).
DEFINITIONS = {
    "squared_error": lambda y, z, _: (y - z) ** 2 / 2,
    "quantile": lambda y, z, level: np.maximum(level * (y - z), (level - 1) * (y - z)),
    "huber": huber,
    "poisson": lambda y, z, _: np.exp(z) - y * z,
    "gamma": lambda y, z, _: y * np.exp(-z) + z,
    "tweedie": lambda y, z, p: np.exp((2 - p) * z) / (2 - p) - y * np.exp((1 - p) * z) / (1 - p),
    "gaussian": lambda y, z, _: z[1:] + ((y - z[:1]) / np.exp(z[1:])) ** 2 / 2,
    "log_loss": lambda y, z, _: np.logaddexp(0, -margin(y, z)),
    "probabilities": lambda y, z, _: y * np.logaddexp(0, -z) + (1 - y) * np.logaddexp(0, z),
    "softmax": lambda y, z, _: logsumexp(z, 0) - np.take_along_axis(z, y.astype(int), 0),
    "exponential": lambda y, z, _: np.exp(-margin(y, z) / 2),
    "savage": lambda y, z, _: 2 * expit(-margin(y, z)) ** 2,
}
# The others have no curvature, or a negative one somewhere, and take a positive stand-in.
TRUE_HESSIAN = [
    "squared_error",
    "poisson",
    "gamma",
    "tweedie",
    "log_loss",
    "probabilities",
    "softmax",
    "exponential",
]


@pytest.mark.parametrize("name", DEFINITIONS)
def test_gradients_and_hessians_agree_with_finite_differences(monkeypatch, name):
    seen, gradients = {}, CpuBackend.gradients

    def watched(backend, objective, rows, models, out, *rest):
        gradients(backend, objective, rows, models, out, *rest)
        arrays = {"targets": rows.targets, "raw": models.raw, "gradients": out.g, "hessians": out.h}
        seen.update({name: array[:, :400].astype(float) for name, array in arrays.items()})
        seen["parameter"] = float(objective.parameters[0])

    monkeypatch.setattr(CpuBackend, "gradients", watched)
    monkeypatch.setattr(CpuBackend, "repeatable", lambda _, work: work)
    X, y = linear()
    model, y = (
        GPUBoostRegressor(loss=name, quantile=0.2 if name == "quantile" else None),
        np.exp(y / 3),
    )
    if name in ("log_loss", "softmax", "exponential", "savage"):
        model = GPUBoostClassifier(loss=name.replace("softmax", "log_loss"))
        y = classes_of(y, 3 if name == "softmax" else 2)
    if name == "probabilities":
        model, y = GPUBoostRegressor(loss="log_loss"), expit(y - 1)
    model.set_params(n_estimators=4, learning_rate=0.3, boosting_type="plain", device="cpu").fit(
        X, y
    )
    for k, step in enumerate(np.eye(len(seen["raw"]))[:, :, None] * 1e-5):
        below, at, above = (
            DEFINITIONS[name](seen["targets"], seen["raw"] + side * step, seen["parameter"])[0]
            for side in (-1, 0, 1)
        )
        assert -seen["gradients"][k] == pytest.approx((above - below) / 2e-5, rel=1e-4, abs=1e-5)
        if name in TRUE_HESSIAN:
            assert seen["hessians"][k] == pytest.approx((above - 2 * at + below) / 1e-10, abs=1e-3)
        assert (seen["hessians"][k] > 0).all()


@pytest.mark.parametrize(
    "loss", ["squared_error", "absolute_error", "huber", "gaussian", "gamma", "poisson", "tweedie"]
)
def test_the_units_of_the_target_change_nothing(loss):
    (X, y), positive = linear(), loss in ("gamma", "poisson", "tweedie")
    y = np.exp(y / 3) if positive else y
    targets = [y, y * 1e-8, y * 1e4, y * 1e20, *[y + 1e9] * (not positive)]
    scores = [GPUBoostRegressor(**QUICK, loss=loss).fit(X, one).score(X, one) for one in targets]
    assert min(scores) > 0.95 and np.ptp(scores) < 0.01


@pytest.mark.parametrize(("loss", "size"), [("poisson", 1e4), ("tweedie", 1e6)])
def test_large_counts_are_learned(loss, size):
    X, y = linear()
    y = np.random.default_rng(0).poisson(size * np.exp(y / 4))
    assert GPUBoostRegressor(loss=loss).fit(X, y).score(X, y) > 0.99


def test_separable_labels_leave_finite_leaves():
    X, y = linear()
    model = GPUBoostClassifier(n_estimators=2_000, learning_rate=0.5, reg_lambda=0, max_depth=2)
    assert np.isfinite(model.fit(X, y > 0).decision_function(X)).all()
    assert model.score(X, y > 0) == 1


def test_one_positive_in_a_thousand_is_found():
    X = np.random.default_rng(0).normal(size=(60_000, 3))
    y = (X[:, 0] > 1.85) & (X[:, 1] > 1.85)
    model = GPUBoostClassifier(**QUICK).fit(X[:40_000], y[:40_000])
    guess = np.full(20_000, y.mean())
    assert log_loss(y[40_000:], model.predict_proba(X[40_000:])) < 0.2 * log_loss(y[40_000:], guess)


def test_one_huge_target_does_not_drown_the_other_rows():
    X, y = linear()
    X, y = np.column_stack([X, np.arange(400) == 0]), np.append(1e6, y[1:])
    model = GPUBoostRegressor(n_estimators=300, learning_rate=0.3, reg_lambda=0).fit(X, y)
    assert r2_score(y[1:], model.predict(X[1:])) > 0.99


@pytest.mark.parametrize("settings", [{}, QUICK | {"boosting_type": "ordered"}])
@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.ones((50, 2)), np.arange(50.0)),
        (np.full((50, 2), np.nan), np.arange(50.0)),
        ({"x": ["same"] * 50}, np.arange(50.0)),
        (linear()[0], np.full(400, 7.5)),
        ([[1.0, 2.0]], [3.0]),
    ],
    ids=["constant", "missing", "one level", "constant target", "one row"],
)
def test_with_nothing_to_learn_the_mean_is_predicted(X, y, settings):
    assert GPUBoostRegressor(**settings).fit(X, y).predict(X) == pytest.approx(np.mean(y))


def spread_out(n=6_000):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (n, 2))
    return X, 3 * X[:, 0] + (0.2 + X[:, 1]) * rng.normal(size=n)


@pytest.mark.parametrize(("boosting_type", "grow_policy"), MODES)
def test_quantiles_cover_their_share_and_never_cross(boosting_type, grow_policy):
    X, y = spread_out()
    model = GPUBoostRegressor(loss="quantile", quantile=[0.1, 0.5, 0.52, 0.9], **QUICK)
    model.set_params(boosting_type=boosting_type, grow_policy=grow_policy, n_estimators=50)
    levels = model.fit(X[:3_000], y[:3_000]).predict(X[3_000:])
    assert (np.diff(levels) >= 0).all()
    assert (y[3_000:, None] < levels).mean(axis=0) == pytest.approx(model.quantile, abs=0.03)


def test_the_gaussian_loss_learns_the_spread():
    X, y = spread_out()
    mean, std = GPUBoostRegressor(loss="gaussian").fit(X, y).predict(X, return_std=True)
    assert r2_score(3 * X[:, 0], mean) > 0.97 and r2_score(0.2 + X[:, 1], std) > 0.9


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_a_robust_loss_ignores_wild_targets(loss):
    X, y = linear(2_000)
    wild = np.where(np.arange(2_000) % 20, y, 1e4)
    for seed in range(5):
        model = GPUBoostRegressor(**QUICK | {"n_estimators": 50}, loss=loss, random_state=seed)
        assert model.fit(X, wild).score(*linear(seed=1)) > 0.9


def test_rows_far_on_the_wrong_side_pull_the_exponential_loss_but_not_the_bounded():
    X, y = np.zeros((400, 1)), np.arange(400) % 2
    X[:200], offset = 1.0, np.where(np.arange(400) % 20 == 1, -10.0, 0.0)
    bounded, exponential = (
        GPUBoostClassifier(**QUICK, loss=loss)
        .fit(X, y, offset=offset)
        .decision_function(X[:1], offset=np.zeros(1))
        for loss in ("savage", "exponential")
    )
    assert bounded == pytest.approx(np.log(180 / 200), abs=0.02)  # the odds of the other rows
    assert exponential == pytest.approx(np.log((180 + 20 * np.exp(5)) / 200), abs=0.02)


def test_an_offset_carries_exposure():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (20_000, 1))
    exposure = rng.uniform(0.5, 2, 20_000) * (1 + 9 * X[:, 0])
    counts = rng.poisson(exposure * np.where(X[:, 0], 0.5, 2))
    model = GPUBoostRegressor(**QUICK, loss="poisson").fit(X, counts, offset=np.log(exposure))
    assert model.predict([[0], [1]], offset=0) == pytest.approx([2, 0.5], rel=0.02)
    assert model.predict([[0]], offset=[np.log(10)]) == pytest.approx([20], rel=0.02)


@pytest.mark.parametrize(("boosting_type", "grow_policy"), MODES)
def test_a_users_loss_matches_the_built_in_one(boosting_type, grow_policy):
    def logistic(y, raw):
        p = 1 / (1 + np.exp(-raw))
        return p - y, p * (1 - p)

    X, y = linear()
    model = GPUBoostClassifier(n_estimators=5, boosting_type=boosting_type, grow_policy=grow_policy)
    expected = model.set_params(learning_rate=0.3, max_depth=2).fit(X, y > 0).predict_proba(X)
    found = model.set_params(loss=logistic).fit(X, y > 0).predict_proba(X)
    assert found == pytest.approx(expected, abs=1e-4)


def test_several_targets_of_any_size_share_their_trees():
    X, y = linear()
    Y = np.column_stack([y * 1e6, X[:, 2] * 1e-6])
    model = GPUBoostRegressor(**QUICK).fit(X, Y)
    assert model.n_estimators_ == 150
    assert min(r2_score(Y, model.predict(X), multioutput="raw_values")) > 0.98


def test_several_labels_are_learned_at_once():
    X, _ = linear()
    model = GPUBoostClassifier(**QUICK).fit(X, X > 0.5)
    assert model.predict_proba(X).shape == (400, 3) and model.score(X, X > 0.5) > 0.98


def test_a_hundred_classes_are_learned_through_the_sketch():
    X = np.random.default_rng(0).integers(0, 10, (4_000, 4))
    y = 10 * X[:, 0] + X[:, 1]
    model = GPUBoostClassifier(n_estimators=60, learning_rate=0.4, boosting_type="plain")
    assert model.fit(X[:3_000], y[:3_000]).score(X[3_000:], y[3_000:]) > 0.98


@pytest.mark.parametrize(("boosting_type", "grow_policy"), MODES)
def test_the_ranker_learns_order_within_groups_and_not_between_them(boosting_type, grow_policy):
    X, _ = linear(3_000)
    group = np.arange(3_000) % 150
    X[:, 2] = group % 5
    y = classes_of(X[:, 0] * X[:, 1], 4) + 3 * X[:, 2]
    model = GPUBoostRanker(**QUICK, boosting_type=boosting_type, grow_policy=grow_policy)
    scores = model.fit(X[group < 100], y[group < 100], group_id=group[group < 100]).predict(X)
    truth, scores = ((a.reshape(20, 150).T)[100:] for a in (y - 3 * X[:, 2], scores))
    assert ndcg_score(truth, scores, k=10) > 0.95


@pytest.mark.parametrize("newton_steps", [1, 2])
def test_huber_reaches_a_distant_minority_but_not_a_lone_outlier(newton_steps):
    rng = np.random.default_rng(0)
    x = np.append(np.arange(1_000) % 5 == 0, 2)
    y = np.where(x == 1, 1_000, 1) + rng.normal(0, 0.1, 1_001)
    y[-1] = -5_000
    model = GPUBoostRegressor(loss="huber", n_estimators=500, newton_steps=newton_steps)
    usual, distant, lone = model.fit(x[:, None], y).predict([[0], [1], [2]])
    assert (usual, distant) == pytest.approx((1, 1_000), abs=0.1) and lone > -10


def test_a_loss_of_ones_own_sees_y_as_it_was_given():
    x, seen = np.linspace(0, 1, 500), []

    def squared(y, raw):
        seen.append(np.sort(y))
        return raw - y, 1.0

    X, y = x[:, None], 1.7e9 + 20 * x
    model = GPUBoostRegressor(loss=squared, n_estimators=60, learning_rate=0.3)
    model.fit(X, y, eval_set=(X, y))
    assert np.array_equal(seen[-1], y) and model.score(X, y) > 0.999
    error = np.sqrt(np.mean((model.predict(X) - y) ** 2))
    assert model.validation_scores_["rmse"] == pytest.approx(error, rel=1e-3)


def test_class_weight_may_name_a_class_that_these_rows_lack():
    X, y = np.zeros((100, 1)), [0, 1] * 50
    model = GPUBoostClassifier(n_estimators=1, class_weight={0: 1, 1: 3, 2: 9}).fit(X, y)
    assert model.predict_proba(X[:1])[0] == pytest.approx([0.25, 0.75])


def test_a_loss_of_ones_own_is_judged_by_itself(gpu):
    def lopsided(y, raw):
        cost = np.where(y > raw, 9.0, 1.0)
        return cost * (raw - y), cost

    def value(raw):
        return np.mean(np.where(y_new > raw, 9, 1) * (raw - y_new) ** 2) / 2

    rng = np.random.default_rng(0)
    X, X_new = rng.normal(size=(2, 1_000, 8))
    y, y_new = (one[:, 0] / 2 + rng.normal(size=1_000) for one in (X, X_new))
    model = GPUBoostRegressor(loss=lopsided, device="cpu")
    long = value(model.set_params(n_estimators=1_000).fit(X, y).predict(X_new))
    assert value(model.set_params(n_estimators="auto").fit(X, y).predict(X_new)) < 0.9 * long
    model.set_params(n_estimators=2, early_stopping_rounds=2, device="cuda", max_depth=1)
    model.fit(X, y, eval_set=(X_new, y_new))
    change = value(model.predict(X_new)) - value(model.model_.ensemble.bias)
    assert model.validation_scores_["loss_change"] == pytest.approx(change, rel=1e-3)
