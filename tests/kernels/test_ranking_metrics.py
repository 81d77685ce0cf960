import numpy as np
import pytest

from gpuboost import GPUBoostClassifier
from tests.kernels.cases import SMALL, Case, numbers

AREAS = ["auc", "average_precision"]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_areas_equal_their_twins(twins, n_classes):
    Case(numbers(), n_classes, weighted=True, evaluated=True, eval_metric=AREAS).fit()
    assert twins.calls["measure_sorted"] == 4


def test_labels_with_gaps_equal_their_twins(twins):
    X = numbers()[0]
    y = np.where(np.abs(X) < 0.3, np.nan, X[:, ::-1] > 0)
    GPUBoostClassifier(**SMALL, eval_metric=[*AREAS, "accuracy", "f1"]).fit(X, y, eval_set=(X, y))
    assert twins.calls["measure_sorted"] == 4


def test_the_metrics_of_queries_equal_their_twins(twins):
    names = ["ndcg", "ndcg@3", "map", "map@3"]
    Case(numbers(), "ranking", weighted=True, evaluated=True, eval_metric=names).fit()
    assert twins.calls["measure_queries"] == 8
