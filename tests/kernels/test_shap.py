import numpy as np
import pytest

from gpuboost.explain import cuda, leaf_tables
from tests.explain.forests import deep_model, rows_for
from tests.kernels.cases import Case, numbers
from tests.kernels.test_predict import coded
from tests.tables import reviews, sparse_table

RICH = {"cat_features": [3, 4], "max_ctr_complexity": 3, "rotated_splits": True, "n_estimators": 6}
CASES = {
    "tables of leaves": Case(coded(), **RICH, max_depth=4),
    "tables of leaves, classes": Case(coded(), 3, **RICH),
    "depthwise, classes": Case(coded(), 3, **RICH, grow_policy="depthwise"),
    "symmetric without tables": Case(numbers(missing=0.1, dtype=np.float32), max_depth=9),
}


def assert_explained_as_on_the_cpu(case, n_rows=40):
    import cupy

    model, X = case.fit(device="cpu").model_, case.table[0][:n_rows].copy()
    X[::7, -2:] = 99  # for a category, a level never seen
    X[::5, 2] = np.nan
    expected = model.shap_values(X)
    assert not model._device_explainers
    np.testing.assert_array_equal(model.shap_values(cupy.asarray(X)), expected, strict=True)
    assert model._device_explainers


@pytest.mark.parametrize("case", CASES)
def test_values_on_the_device_equal_the_cpus(each_gpu, case):
    assert_explained_as_on_the_cpu(CASES[case])


def test_a_tree_of_depth_64_has_the_cpus_values(gpu):
    model = deep_model(70, 64, 40, n_outputs=2)
    X = rows_for(model, 5)
    np.testing.assert_array_equal(model.shap_values(X, device="cuda"), model.shap_values(X))


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize(
    "table", [numbers(), reviews(), sparse_table(), (np.ones((9, 2)), np.arange(9.0))]
)
def test_a_host_table_goes_to_the_card_in_pieces(gpu, monkeypatch, table):
    model, X = Case(table, grow_policy="depthwise").fit(device="cpu").model_, table[0][:50]
    monkeypatch.setattr(cuda, "_SCRATCH_BYTES", 4_000)
    monkeypatch.setattr(cuda, "_VISITS_A_LAUNCH", 1)
    for n_trees in (1, 2):
        found = model.shap_values(X, n_trees=n_trees, device="cuda")
        np.testing.assert_array_equal(found, model.shap_values(X, n_trees=n_trees))
    assert model._device_explainers


def test_tables_of_leaves_change_no_bit(monkeypatch):
    case = CASES["tables of leaves, classes"]
    with_tables, without = (case.fit(device="cpu").model_ for _ in range(2))
    expected = with_tables.shap_values(case.table[0])
    monkeypatch.setattr(leaf_tables, "_MOST_CELLS", 0)
    np.testing.assert_array_equal(without.shap_values(case.table[0]), expected)
    assert with_tables._explainer.tables and not without._explainer.tables


def test_a_device_that_cannot_be_used_is_named(gpu):
    model = deep_model(4, 2, 2)
    with pytest.raises(ValueError, match="device must be"):
        model.shap_values([[0, 0]], device="gpu")
    with pytest.raises(RuntimeError, match="device='cuda:99' cannot be used"):
        model.shap_values([[0, 0]], device="cuda:99")
