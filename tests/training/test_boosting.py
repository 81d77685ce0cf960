import numpy as np
import pytest
from sklearn.metrics import log_loss

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, OrderedTargetEncoder
from gpuboost.backends.cpu import CpuBackend, partition
from gpuboost.backends.structs import SupportingModel
from gpuboost.dataset.examples import Examples
from gpuboost.problem import losses
from tests.tables import classes_of, content, linear, mixed
from tests.training import reference

BARE = {"random_strength": 0, "colsample_bylevel": 1, "rotated_splits": False, "device": "cpu"}


@pytest.mark.parametrize("n_classes", [None, 2, 3])
@pytest.mark.parametrize(
    ("boosting_type", "score"), [("plain", "gain"), ("ordered", "gain"), ("ordered", "cosine")]
)
def test_the_trainer_agrees_with_the_plain_reference(n_classes, boosting_type, score):
    rng = np.random.default_rng(1)
    X = rng.integers(0, 6, (800, 4)).astype(float)
    y = X[:, 0] * (X[:, 1] - 2) / 3 + np.sin(X[:, 2]) + X[:, 3] / 3 + rng.normal(0, 0.5, 800)
    settings = {"n_estimators": 6, "max_depth": 3, "learning_rate": 0.2, "reg_lambda": 2}
    kind, target, derivatives, start = GPUBoostRegressor, y[:, None], reference.squared, y.mean()
    if n_classes:
        kind, y = GPUBoostClassifier, classes_of(y, n_classes)
        counts = np.bincount(y)
        target, derivatives, start = y[:, None], reference.logistic, np.log(counts[1] / counts[0])
    if n_classes == 3:
        target, derivatives, start = np.eye(3)[y], reference.softmax, np.log(counts / counts.max())
    model = kind(
        **BARE,
        **settings,
        grow_policy="symmetric",
        shrink_to_parent=False,
        boosting_type=boosting_type,
        score_function=score,
        has_time=True,
    )
    mode = boosting_type == "ordered", score == "cosine"
    expected = reference.boost(X, target, derivatives, start, *mode, *settings.values())
    assert model.fit(X, y).model_.predict_raw(X) == pytest.approx(expected.squeeze(), abs=1e-5)


def test_a_rows_label_reaches_neither_its_statistic_nor_its_tail_prediction(monkeypatch):
    """Structure, prior, start value, borders and scales are pinned. Rows keep their order."""
    X, signal = mixed(320)
    y, splits, seen = classes_of(signal, 2), {}, []
    select, gradients, route = partition._select_split, CpuBackend.gradients, CpuBackend.route

    def pinned_select(search, nodes, depth):
        select(search, nodes, depth)
        nodes.splits[:] = splits.setdefault((len(seen[-1]), depth), nodes.splits.copy())

    def watched_gradients(backend, objective, rows, models, *rest):
        seen[-1].append([[SupportingModel(*one) for one in models.table], models.raw.copy()])
        gradients(backend, objective, rows, models, *rest)

    def watched_route(backend, bins, nodes):
        seen[-1][-1].append(bins.derived.copy())
        route(backend, bins, nodes)

    monkeypatch.setattr(partition, "_select_split", pinned_select)
    monkeypatch.setattr(CpuBackend, "gradients", watched_gradients)
    monkeypatch.setattr(CpuBackend, "route", watched_route)
    monkeypatch.setattr(CpuBackend, "repeatable", lambda _, work: work)
    monkeypatch.setattr(Examples, "mean", lambda *_: 0.5)
    monkeypatch.setattr(losses.LogLoss, "start", lambda *_: np.zeros(1))
    borders = np.append(np.linspace(0, 1, 31), np.inf)
    monkeypatch.setattr(
        CpuBackend, "statistic_borders", lambda _, sample, __: np.tile(borders, (len(sample), 1))
    )
    model = GPUBoostClassifier(
        **BARE, n_estimators=10, boosting_type="ordered", max_ctr_complexity=1, has_time=True
    )

    def history(labels):
        seen.append([])
        model.fit(X, labels)
        return seen[-1]

    before = history(y)
    for row in (25, 70, 130, 200):
        after = history(np.where(np.arange(320) == row, 1 - y, y))
        for (models, raw, bins), (_, new_raw, new_bins) in zip(before, after, strict=True):
            (tail,) = (one for one in models if one.body <= row < one.length)
            assert new_raw[0, tail.start + row] == raw[0, tail.start + row]
            assert np.array_equal(new_bins[:, row], bins[:, row])
        final = models[-1].start + row
        assert new_raw[0, final] != raw[0, final] and not np.array_equal(new_bins, bins)


def test_a_rows_label_does_not_reach_its_shuffled_statistic(monkeypatch):
    monkeypatch.setattr(Examples, "mean", lambda *_: 0.5)
    X, signal = mixed()
    X, y = X[["colour"]], classes_of(signal, 2)
    before = OrderedTargetEncoder().fit_transform(X, y)
    changed = 0
    for row in range(5):
        after = OrderedTargetEncoder().fit_transform(X, np.where(np.arange(300) == row, 1 - y, y))
        assert after[row] == before[row]
        changed += np.sum(after != before)
    assert changed > 50


@pytest.mark.parametrize("boosting_type", ["plain", "ordered"])
@pytest.mark.parametrize("grow_policy", ["symmetric", "depthwise"])
@pytest.mark.parametrize("least_rows", [1, 10**9], ids=["by rows", "by bundles"])
def test_threads_change_nothing(monkeypatch, boosting_type, grow_policy, least_rows):
    monkeypatch.setattr("gpuboost.runtime.threads.MIN_NANOSECONDS_PER_THREAD", 1)
    monkeypatch.setattr("gpuboost.runtime.tape.MEETING_NANOSECONDS", 1)
    monkeypatch.setattr("gpuboost.backends.cpu.histogram._LEAST_ENTRIES_A_THREAD", least_rows)
    X, signal = mixed(3_000)
    y, weights = classes_of(signal, 3), np.arange(3_000) % 7
    model = GPUBoostClassifier(
        n_estimators=5, boosting_type=boosting_type, grow_policy=grow_policy, subsample=0.7
    )
    results = set()
    for n_jobs in (1, 2, 7):
        model.set_params(n_jobs=n_jobs, device="cpu").fit(X, y, weights, eval_set=(X, y))
        results.add((content(model), str(model.evals_result_), model.predict_proba(X).tobytes()))
    assert len(results) == 1


def test_the_seed_changes_the_model():
    first, second = (
        GPUBoostRegressor(n_estimators=5, random_state=s).fit(*mixed()) for s in (0, 1)
    )
    assert content(first) != content(second)


def test_cosine_resists_over_training_on_small_noisy_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6_000, 8))
    y = X[:, 0] + X[:, 1] + rng.logistic(size=6_000) > 0

    def loss(**mode):
        model = GPUBoostClassifier(n_estimators=700, learning_rate=0.05, **mode)
        return log_loss(y[1_000:], model.fit(X[:1_000], y[:1_000]).predict_proba(X[1_000:]))

    assert loss(boosting_type="ordered", score_function="cosine") < 0.97 * loss(
        boosting_type="plain"
    )


def test_rotated_splits_cut_the_loss_on_two_spirals():
    rng = np.random.default_rng(0)
    y, turn = rng.integers(0, 2, 6_000), np.sqrt(rng.random(6_000)) * 5 * np.pi
    X = np.column_stack([np.cos(turn), np.sin(turn)]) * (turn * (2 * y - 1))[:, None]
    X += rng.normal(0, 0.4, X.shape)
    straight, rotated = (
        GPUBoostClassifier(n_estimators=200, learning_rate=0.2, rotated_splits=choice)
        .fit(X[:1_000], y[:1_000])
        .predict_proba(X[1_000:])
        for choice in (False, True)
    )
    assert log_loss(y[1_000:], rotated) < 0.8 * log_loss(y[1_000:], straight)


def test_a_rotated_pair_is_found_among_many_columns():
    X = np.random.default_rng(0).normal(size=(3_000, 300))
    y = X[:, 17] > X[:, 299]
    model = GPUBoostClassifier(
        n_estimators=80, learning_rate=0.1, max_depth=2, boosting_type="plain"
    )
    assert model.fit(X[:1_500], y[:1_500]).score(X[1_500:], y[1_500:]) > 0.98


@pytest.mark.parametrize("boosting_type", ["plain", "ordered"])
def test_a_depthwise_tree_takes_a_split_for_each_node(boosting_type):
    X = np.random.default_rng(0).integers(0, 2, (4_000, 3))
    y = np.where(X[:, 0], 10 + X[:, 1], 2 * X[:, 2])
    model = GPUBoostRegressor(
        **BARE,
        n_estimators=1,
        max_depth=2,
        learning_rate=1,
        reg_lambda=0,
        boosting_type=boosting_type,
    )
    assert model.set_params(grow_policy="depthwise").fit(X, y).predict(X) == pytest.approx(
        y, abs=1e-4
    )
    assert model.set_params(grow_policy="symmetric").fit(X, y).predict(X) != pytest.approx(
        y, abs=0.1
    )


@pytest.mark.parametrize("grow_policy", ["symmetric", "depthwise"])
def test_a_split_is_made_only_if_it_gains_min_split_gain(grow_policy):
    X, y = np.repeat([[0], [1]], 50, axis=0), np.repeat([0, 600], 50)
    gain = 2 * (50 * 300) ** 2 / 50  # G * G / H of both children, as XGBoost counts it
    for factor, expected in ((0.99, 600), (1.01, 0)):
        model = GPUBoostRegressor(
            n_estimators=1, learning_rate=1, reg_lambda=0, grow_policy=grow_policy
        )
        predicted = model.set_params(min_split_gain=factor * gain).fit(X, y).predict(X)
        assert np.ptp(predicted) == pytest.approx(expected)


def test_depthwise_leaves_keep_min_child_weight():
    model = GPUBoostRegressor(n_estimators=5, grow_policy="depthwise", min_child_weight=30)
    assert 29.9 < model.fit(*linear()).model_.ensemble.trees.weights.min() < 60


def test_a_tree_of_depth_twelve_has_room_for_every_row():
    X = np.arange(4096)[:, None] >> np.arange(12) & 1
    y = X @ 1.5 ** np.arange(12)
    model = GPUBoostRegressor(
        **BARE, n_estimators=1, learning_rate=1, reg_lambda=0, max_depth=12, grow_policy="depthwise"
    )
    assert model.fit(X, y).predict(X) == pytest.approx(y, abs=1e-3)


@pytest.mark.parametrize("values", [[-2, -1, 1, 2], [-2, -0.3, 0.1 + 0.2, 2]])
def test_a_border_may_lie_at_zero(values):
    X = np.tile(values, 50)[:, None]
    model = GPUBoostRegressor(n_estimators=40, learning_rate=0.5).fit(X, 10.0 * (X[:, 0] > 0))
    assert model.predict(X[:4]) == pytest.approx([0, 0, 10, 10], abs=0.01)
