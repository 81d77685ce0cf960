from functools import partial

import numpy as np
import pytest
from scipy.stats import norm
from sklearn import metrics as sk

from gpuboost import CustomMetric, GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor
from tests.tables import classes_of, linear

QUICK = {"n_estimators": 12, "learning_rate": 0.3}


@pytest.fixture(params=[False, True], ids=["unweighted", "weighted"])
def weights(request):
    return np.random.default_rng(0).exponential(size=400) if request.param else None


def noisy(seed):
    X, y = linear(seed=seed)
    return X, y + np.random.default_rng(seed + 9).normal(0, 2, 400)


def last_logged(model, change, weights):
    (X, y), (X_test, y_test) = noisy(0), noisy(1)
    sets = {"eval_set": [(X, change(y)), (X_test, change(y_test))]}
    model.fit(X, change(y), **sets, sample_weight_eval_set=[None, weights])
    logs = model.evals_result_["validation_1"]
    return {name: log[-1] for name, log in logs.items()}, X_test, change(y_test)


@pytest.mark.parametrize(
    ("settings", "name", "function", "options"),
    [
        ({}, "rmse", sk.root_mean_squared_error, {}),
        ({}, "mae", sk.mean_absolute_error, {}),
        ({}, "mape", sk.mean_absolute_percentage_error, {}),
        ({"loss": "gamma"}, "mape", sk.mean_absolute_percentage_error, {}),
        ({}, "r2", sk.r2_score, {}),
        ({"loss": "quantile", "quantile": 0.8}, "pinball", sk.mean_pinball_loss, {"alpha": 0.8}),
        ({"loss": "poisson"}, "poisson_deviance", sk.mean_poisson_deviance, {}),
        ({"loss": "poisson"}, "rmse", sk.root_mean_squared_error, {}),
        ({"loss": "gamma"}, "gamma_deviance", sk.mean_gamma_deviance, {}),
        ({"loss": "tweedie"}, "tweedie_deviance", sk.mean_tweedie_deviance, {"power": 1.5}),
    ],
)
def test_regression_metrics_are_those_of_scikit_learn(weights, settings, name, function, options):
    model = GPUBoostRegressor(**QUICK, **settings, eval_metric=name)
    logged, X, y = last_logged(model, lambda y: 50 * np.exp(y / 4), weights)
    expected = function(y, model.predict(X), sample_weight=weights, **options)
    assert logged[name] == pytest.approx(expected, rel=1e-5)


def test_the_gaussian_metric_is_the_negative_log_density(weights):
    model = GPUBoostRegressor(**QUICK, loss="gaussian")
    logged, X, y = last_logged(model, lambda y: 50 * y, weights)
    densities = norm.logpdf(y, *model.predict(X, return_std=True))
    assert logged["gaussian_nll"] == pytest.approx(-np.average(densities, weights=weights))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("class_weight", [None, {0: 5}])
def test_classification_metrics_are_those_of_scikit_learn(weights, n_classes, class_weight):
    names = ["log_loss", "accuracy", "f1", "auc", "average_precision", "brier"]
    model = GPUBoostClassifier(**QUICK, eval_metric=names, class_weight=class_weight, max_depth=1)
    logged, X, y = last_logged(model, lambda y: classes_of(y, n_classes), weights)
    shares, average = model.predict_proba(X), "binary" if n_classes == 2 else "macro"
    expected = {
        "log_loss": sk.log_loss(y, shares, sample_weight=weights),
        "accuracy": sk.accuracy_score(y, model.predict(X), sample_weight=weights),
        "f1": sk.f1_score(y, model.predict(X), sample_weight=weights, average=average),
    }
    scores = shares[:, 1] if n_classes == 2 else shares
    expected["auc"] = sk.roc_auc_score(y, scores, sample_weight=weights, multi_class="ovr")
    expected["average_precision"] = sk.average_precision_score(y, scores, sample_weight=weights)
    expected["brier"] = sk.brier_score_loss(y, scores, sample_weight=weights)
    assert logged == pytest.approx(expected, rel=1e-5)


def test_ndcg_is_that_of_scikit_learn(weights):
    (X, y), group = noisy(0), np.arange(400) // 20
    y, by_group = classes_of(y, 4), None if weights is None else weights[:20]
    model = GPUBoostRanker(**QUICK, eval_metric=["ndcg", "ndcg@5"], max_depth=1)
    by_row = [None if weights is None else by_group[group]]
    model.fit(
        X,
        y,
        group_id=group,
        eval_set=(X, y),
        group_id_eval_set=[group],
        sample_weight_eval_set=by_row,
    )
    for name, k in (("ndcg", None), ("ndcg@5", 5)):
        pair = y.reshape(20, 20), model.predict(X).reshape(20, 20)
        expected = sk.ndcg_score(*pair, k=k, sample_weight=by_group)
        assert model.evals_result_["validation_0"][name][-1] == pytest.approx(expected, rel=1e-5)


def ranked(**settings):
    (X, y), group = noisy(0), np.arange(400) // 20
    y = classes_of(y, 4) // 3 * 2
    y[::20] = 1
    model = GPUBoostRanker(**settings)
    model.fit(X, y, group_id=group, eval_set=(X, y), group_id_eval_set=group)
    return model.validation_scores_, y.reshape(20, 20) > 0, model.predict(X).reshape(20, 20)


def test_map_is_scikit_learns_average_precision_of_each_query_with_ties_too():
    scores, relevant, predicted = ranked(n_estimators=2, max_depth=1, eval_metric="map")
    assert scores["map"] == pytest.approx(
        np.mean([*map(sk.average_precision_score, relevant, predicted)])
    )


def test_map_at_k_averages_the_precision_at_the_relevant_rows_among_the_first():
    scores, relevant, predicted = ranked(n_estimators=40, max_depth=4, eval_metric="MAP@5")
    hits = np.take_along_axis(relevant, np.argsort(-predicted), axis=1)[:, :5]
    precisions = hits * hits.cumsum(axis=1) / np.arange(1, 6)
    assert scores["map@5"] == pytest.approx(np.mean(precisions.sum(1) / relevant.sum(1).clip(0, 5)))


def test_auc_passes_over_a_class_that_the_set_lacks():
    X, y = noisy(0)
    y = classes_of(y, 3)
    model = GPUBoostClassifier(**QUICK, eval_metric="AUC").fit(X, y, eval_set=(X[y > 0], y[y > 0]))
    areas = [sk.roc_auc_score(y[y > 0] == k, model.predict_proba(X[y > 0])[:, k]) for k in (1, 2)]
    assert model.validation_scores_["auc"] == pytest.approx(np.mean(areas))


def test_metrics_and_scorers_of_scikit_learn_get_labels_and_the_predictions_that_they_need(weights):
    f2 = sk.make_scorer(sk.fbeta_score, beta=2, pos_label="no")
    given = [
        sk.roc_auc_score,
        sk.log_loss,
        sk.f1_score,
        sk.hinge_loss,
        sk.matthews_corrcoef,
        partial(sk.recall_score, pos_label="no"),
        f2,
        "balanced_accuracy",
    ]
    model = GPUBoostClassifier(**QUICK, eval_metric=given)
    logged, X, y = last_logged(model, lambda y: np.where(y > 0, "yes", "no"), weights)
    labels, shares, options = model.predict(X), model.predict_proba(X), {"sample_weight": weights}
    assert logged == pytest.approx(
        {
            "roc_auc_score": sk.roc_auc_score(y, shares[:, 1], **options),
            "log_loss": sk.log_loss(y, shares, **options),
            "f1_score": sk.f1_score(y, labels, pos_label="yes", **options),
            "hinge_loss": sk.hinge_loss(y, model.decision_function(X), **options),
            "matthews_corrcoef": sk.matthews_corrcoef(y, labels, **options),
            "recall_score": sk.recall_score(y, labels, pos_label="no", **options),
            "fbeta_score": f2(model, X, y, **options),
            "balanced_accuracy": sk.balanced_accuracy_score(y, labels, **options),
        }
    )


@pytest.mark.parametrize(
    "metric", [sk.mean_squared_error, sk.r2_score, sk.get_scorer("neg_mean_squared_error")]
)
def test_a_metric_of_scikit_learn_stops_a_fit_in_its_own_direction(gpu, metric):
    model = GPUBoostRegressor(
        n_estimators=20,
        learning_rate=0.9,
        early_stopping_rounds=2,
        max_depth=2,
        max_bin=9,
        device="cuda",
    )
    (X, y), held_out = noisy(0), noisy(1)
    expected = model.fit(X, y, eval_set=held_out).best_iteration_
    assert 0 < expected < 17
    assert (
        model.set_params(eval_metric=metric).fit(X, y, eval_set=held_out).best_iteration_
        == expected
    )


def test_scikit_learns_auc_takes_several_classes_as_ours_does():
    model = GPUBoostClassifier(**QUICK, eval_metric=["auc", sk.roc_auc_score])
    logged = last_logged(model, lambda y: classes_of(y, 3), None)[0]
    assert logged["roc_auc_score"] == pytest.approx(logged["auc"])


def test_a_ranker_refuses_a_metric_that_knows_no_queries():
    with pytest.raises(ValueError, match="would ignore the queries"):
        ranked(eval_metric=sk.ndcg_score)


def test_a_function_whose_direction_is_unknown_is_refused():
    with pytest.raises(ValueError, match=r"whether more is better.*make_scorer"):
        GPUBoostRegressor(eval_metric=lambda y, predicted: 0).fit(*noisy(0), eval_set=noisy(1))


def test_a_users_metric_sees_the_raw_output_in_the_users_units():
    worst = CustomMetric("worst", lambda y, raw, weights: abs(y - raw).max())
    model = GPUBoostRegressor(**QUICK, eval_metric=worst)
    logged, X, y = last_logged(model, lambda y: 1e3 + 50 * y, None)
    assert logged["worst"] == pytest.approx(abs(y - model.predict(X)).max())


def test_the_log_follows_the_staged_predictions():
    model = GPUBoostRegressor(**QUICK)
    _, X, y = last_logged(model, np.asarray, None)
    stages = list(model.staged_predict(X))
    expected = [sk.root_mean_squared_error(y, stage) for stage in stages]
    assert model.evals_result_["validation_1"]["rmse"] == pytest.approx(expected)
    assert np.array_equal(stages[-1], model.predict(X))


def test_the_out_of_bag_improvement_is_large_at_first_and_then_fades():
    model = GPUBoostRegressor(n_estimators=200, learning_rate=0.2, subsample=0.5).fit(*noisy(0))
    gains = model.oob_improvement_
    assert len(gains) == 200 and gains[:3].min() > 0.03 and gains[100:].mean() < 0
