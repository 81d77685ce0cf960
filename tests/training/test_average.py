"""`n_models`: the mean of several seeds, as one model."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor, load_model
from gpuboost.engine import average
from gpuboost.model.features import Category, Numeric, in_dependency_order
from tests.emulator import emulated
from tests.tables import content, linear, mixed

X, Y = mixed()
NEW = mixed(90, seed=1)[0].assign(colour=["red"] * 70 + ["blue"] * 20), mixed(90, seed=1)[1]
QUICK = {"n_estimators": 30, "learning_rate": 0.3, "max_depth": 3, "device": "cpu"}


@pytest.mark.parametrize("grow_policy", ["symmetric", "depthwise"])
def test_members_take_turns_and_the_first_is_the_single_model(grow_policy):
    single = GPUBoostRegressor(**QUICK, grow_policy=grow_policy).fit(X, Y)
    mean = clone(single).set_params(n_models=3).fit(X, Y)
    assert (mean.n_estimators_, mean.params_) == (90, single.params_ | {"n_models": 3})
    own, shared = (np.diff([*one.staged_predict(X)], axis=0) for one in (single, mean))
    assert np.allclose(3 * shared[2::3], own, atol=1e-6)
    assert not np.allclose(shared[0::3], shared[1::3], atol=1e-3)


def test_the_mean_beats_a_single_model_and_holds_each_part_once():
    single, mean = (GPUBoostRegressor(**QUICK, n_models=n).fit(X, Y) for n in (1, 5))
    new = mixed(2_000, seed=2)
    assert mean.score(*new) > single.score(*new) + 0.005
    parts = in_dependency_order(mean.model_.ensemble.features)
    tables = [one.input for one in parts if isinstance(one, Category)]
    numbers = [(one.input, len(one.borders)) for one in parts if isinstance(one, Numeric)]
    assert len(tables) == len(set(tables)) == 2 and len(numbers) == len(set(numbers))


def test_the_log_has_the_metrics_of_the_mean_after_each_tree():
    model = GPUBoostClassifier(**QUICK, n_models=3, eval_metric=["auc", log_loss], subsample=0.8)
    model.fit(X, Y > 0, eval_set=(NEW[0], NEW[1] > 0))
    stages, log = [*model.staged_predict_proba(NEW[0])], model.evals_result_["validation_0"]
    assert np.allclose(log["log_loss"], [log_loss(NEW[1] > 0, one) for one in stages], atol=1e-6)
    assert log["auc"][-1] == pytest.approx(roc_auc_score(NEW[1] > 0, stages[-1][:, 1]))
    assert len(model.oob_improvement_) == 90


def test_early_stopping_keeps_the_best_round_of_the_mean():
    seen = []
    model = GPUBoostRegressor(**QUICK, n_models=2, early_stopping_rounds=4, callbacks=[seen.append])
    model.set_params(n_estimators=500, learning_rate=0.7).fit(X, Y, eval_set=NEW)
    log = model.evals_result_["validation_0"]["rmse"]
    assert model.n_estimators_ == model.best_iteration_ + 1 == 2 * (np.argmin(log[1::2]) + 1)
    assert [one.iteration for one in seen] == [*range(1, model.n_estimators_ + 8, 2)]
    error = root_mean_squared_error(NEW[1], model.predict(NEW[0]))
    assert model.validation_scores_["rmse"] == pytest.approx(error)
    assert content(GPUBoostRegressor(**model.params_).fit(X, Y)) == content(model)


def test_the_mean_is_saved_explained_continued_and_kept_monotone(tmp_path):
    model = GPUBoostRegressor(**QUICK, n_models=3, monotone_constraints={"a": -1}).fit(X, Y)
    model.save_model(tmp_path / "m.gpb")
    assert np.array_equal(load_model(tmp_path / "m.gpb").predict(NEW[0]), model.predict(NEW[0]))
    assert np.allclose(model.shap_values(NEW[0]).sum(axis=1), model.predict(NEW[0]))
    longer = clone(model).fit(X, Y, init_model=model)
    assert np.allclose(longer.predict(X, n_trees=90), model.predict(X))
    assert longer.n_estimators_ == 180 and longer.score(X, Y) > model.score(X, Y)
    steps = np.diff([longer.predict(X.assign(a=a)) for a in np.linspace(-3, 3, 9)], axis=0)
    assert steps.max() <= 1e-9


def test_a_rankers_members_keep_their_queries_whole():
    queries, gains = np.arange(300) % 30, Y > 0
    model = GPUBoostRanker(**QUICK, n_models=2)
    model.fit(X, gains, group_id=queries, eval_set=(X, gains), group_id_eval_set=queries)
    score = model.score(X, gains, group_id=queries)
    assert model.validation_scores_["ndcg@10"] == pytest.approx(score) and score > 0.9


def test_ctrl_c_keeps_whole_rounds_and_the_checkpoint_gives_the_unbroken_model(tmp_path):
    def interrupt(progress):
        if progress.iteration >= 100:
            raise KeyboardInterrupt

    unbroken = GPUBoostRegressor(**QUICK | {"n_estimators": 40}, n_models=3).fit(X, Y, eval_set=NEW)
    model = clone(unbroken).set_params(checkpoint_path=tmp_path / "fit", checkpoint_interval=0)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(callbacks=[interrupt]).fit(X, Y, eval_set=NEW)
    assert np.allclose(model.predict(X), unbroken.predict(X, n_trees=102), atol=1e-6)
    seen = []
    model.set_params(callbacks=[seen.append]).fit(X, Y, eval_set=NEW)
    assert (content(model), model.evals_result_) == (content(unbroken), unbroken.evals_result_)
    assert seen[0].iteration > 3


def test_members_that_do_not_fit_a_card_together_take_turns(monkeypatch):
    monkeypatch.setattr(average, "_ROUNDS_A_TURN", 1)
    table, model = linear(3_000), GPUBoostRegressor(n_estimators=2, max_depth=2, max_bin=7)
    with emulated() as card:
        model.set_params(device="cuda").fit(*table, eval_set=linear(50))
    expected = clone(model).set_params(n_models=4, device="cpu").fit(*table, eval_set=linear(50))
    with emulated(memory=5 * card.peak // 2):
        model.set_params(n_models=4).fit(*table, eval_set=linear(50))
    assert (content(model), model.evals_result_) == (content(expected), expected.evals_result_)


def test_more_trees_than_the_limit_are_refused():
    with pytest.raises(ValueError, match="2,000,000 trees in all models"):
        GPUBoostRegressor(n_estimators=1_000_000, n_models=2).fit(*linear())
