import io

import matplotlib
import numpy as np
import pytest

from gpuboost import GPUBoostRegressor, plots
from tests.tables import mixed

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
