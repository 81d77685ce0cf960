import io

import matplotlib
import numpy as np
import pytest
import shap

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, plots
from tests.explain.forests import deep_model, rows_for
from tests.tables import classes_of, daily, mixed

matplotlib.use("agg")


def table(seed=0):
    X, y = mixed(seed=seed)
    return X.rename(columns={"a": "$ spent_{ ($)"}), y  # not to be read as mathematics


@pytest.fixture(scope="module")
def model():
    return GPUBoostRegressor(n_estimators=30).fit(*table(), eval_set=[table(), table(1)])


def drawn(ax):
    ax.figure.savefig(io.BytesIO())
    return ax


def test_the_curves_are_the_logs(model):
    lines = drawn(plots.plot_learning_curves(model)).lines
    assert list(lines[1].get_ydata()) == model.evals_result_["validation_1"]["rmse"]


@pytest.mark.parametrize(("cv", "names"), [(None, ["trials"]), (2, ["fold_0", "fold_1"])])
def test_a_default_fit_and_cross_validation_have_curves_too(cv, names):
    fitted = GPUBoostRegressor(max_depth=1, learning_rate=0.9, cv=cv).fit(*table())
    *lines, end = drawn(plots.plot_learning_curves(fitted)).lines
    assert [line.get_label() for line in lines] == names
    assert list(lines[0].get_ydata()) == fitted.learning_curves_[names[0]]["scores"]["rmse"]
    assert end.get_xdata()[0] == fitted.n_estimators_


def test_each_bar_is_its_columns_importance(model):
    ax = drawn(plots.plot_importance(model))
    names, widths = [t.get_text() for t in ax.get_yticklabels()], ax.containers[0].datavalues
    expected = dict(zip(table()[0], 100 * model.feature_importances_, strict=True))
    assert dict(zip(names, widths, strict=True)) == expected


def test_the_top_row_of_dots_holds_the_largest_shap_values(model):
    X = table()[0]
    values, ax = model.shap_values(X)[:, :-1], drawn(plots.plot_shap_summary(model, X))
    top = np.abs(values).mean(axis=0).argmax()
    assert np.array_equal(ax.collections[-1].get_offsets()[:, 0], values[:, top])


def test_a_tree_shows_its_conditions_in_the_users_terms():
    X = {"tree": ["ash", "elm", "oak"] * 100}
    model = GPUBoostRegressor(n_estimators=1, max_depth=1).fit(X, [0, 0, 9] * 100)
    assert "tree is 'oak'" in [text.get_text() for text in drawn(plots.plot_tree(model)).texts]


def test_partial_dependence_on_a_number_is_the_mean_prediction(model):
    X = table()[0]
    curve, missing, _ = drawn(plots.plot_partial_dependence(model, X, "b")).lines
    for value, mean in [*curve.get_xydata()[::30], (np.nan, missing.get_ydata()[0])]:
        assert mean == pytest.approx(model.predict(X.assign(b=value)).mean())


def test_partial_dependence_on_a_category_has_a_dot_for_each_level_and_class():
    X, y = table()
    X["colour"] = X["colour"].replace("red", "$ r_{ ($)")
    model = GPUBoostClassifier(n_estimators=20).fit(X, classes_of(y, 3))
    ax = drawn(plots.plot_partial_dependence(model, X, "colour"))
    for place, label in enumerate(ax.get_yticklabels()):
        level = label.get_text().rpartition(" (")[0]
        expected = model.predict_proba(X.assign(colour=None if level == "missing" else level))
        assert [line.get_xdata()[place] for line in ax.lines] == pytest.approx(
            expected.mean(axis=0)
        )
    assert place == 2


def test_partial_dependence_on_a_date_moves_its_weekday_too():
    X, y = daily(60)
    model = GPUBoostRegressor(n_estimators=30).fit(X[["when"]], y)
    curve = drawn(plots.plot_partial_dependence(model, X, "when")).lines[0]
    assert curve.get_ydata() == pytest.approx(model.predict(X))


def test_over_years_the_weekdays_make_no_false_cycle():
    X = daily(2_000)[0]
    model = GPUBoostRegressor(n_estimators=30, learning_rate=0.5).fit(
        X, X["when"].dt.day_of_week > 4
    )
    curve = plots.plot_partial_dependence(model, X, "when").lines[0]
    assert curve.get_ydata() == pytest.approx(2 / 7, abs=0.05)


def test_the_package_shap_draws_an_explanation():
    X, y = mixed()
    model = GPUBoostClassifier(n_estimators=9).fit(X, classes_of(y, 3))
    explanation = model.shap_explanation(X[X.columns[::-1]])
    assert np.allclose(
        explanation.values.sum(axis=1) + explanation.base_values, model.predict_raw(X)
    )
    assert explanation.feature_names == list(X) and explanation.output_names == ["0", "1", "2"]
    assert list(explanation.data[:, 3]) == list(X["colour"].fillna("missing"))
    shap.plots.beeswarm(explanation[:, :, 1], show=False)
    shap.plots.waterfall(explanation[0, :, 1], show=False)


def test_a_tree_of_depth_64_is_drawn_with_its_deep_branches_summed_up():
    model = deep_model(3_000, 64, 5)
    texts = [text.get_text() for text in drawn(plots.plot_tree(model, max_depth=1)).texts]
    assert sum(int(text.split()[-2]) for text in texts if text.endswith("leaves")) == 3_000
    X = rows_for(model, 30)
    value, mean = plots.plot_partial_dependence(model, X, 0).lines[0].get_xydata()[3]
    X[:, 0] = value
    assert mean == pytest.approx(model.predict(X).mean())
