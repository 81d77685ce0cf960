import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import dcg_score, ndcg_score

from gpuboost import GPUBoostRanker
from tests.kernels.cases import Case, numbers

CASES = {
    "plain": Case(numbers(700), "ranking", n_estimators=3),
    "ordered, with weights": Case(numbers(), "ranking", weighted=True, boosting_type="ordered"),
    "one row": Case(numbers(1), "ranking"),
}


@pytest.mark.parametrize("case", CASES)
def test_lambdas_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["rank_gradients"]


def test_lambdas_and_ndcg_of_a_long_query_equal_their_twins(twins):
    X, y = numbers(500)
    arguments = {"group_id": np.arange(500) < 420}
    ranker = GPUBoostRanker(n_estimators=3, max_depth=3)
    ranker.fit(
        X, y > 0.5, eval_set=(X, y > 0), group_id_eval_set=[arguments["group_id"]], **arguments
    )
    assert twins.calls["rank_gradients"] == twins.calls["measure_queries"] == 3


def lambdas_by_swapping(scores, gains):
    """From the definition: a pair pulls by what swapping its scores does to scikit-learn's NDCG."""
    g, h, ranks = np.zeros(len(gains)), np.zeros(len(gains)), np.argsort(np.argsort(-scores))
    for better, worse in np.argwhere(gains[:, None] > gains):
        if min(ranks[better], ranks[worse]) < 30:
            swapped = scores.copy()
            swapped[[better, worse]] = scores[[worse, better]]
            change = abs(ndcg_score([gains], [swapped]) - ndcg_score([gains], [scores]))
            if max(ranks[better], ranks[worse]) >= 30:  # which stands in the middle of the rest
                places = np.array([min(ranks[better], ranks[worse]), (30 + len(gains)) // 2])
                ideal = dcg_score([gains], [gains])
                change = np.ptp(1 / np.log2(places + 2)) * (gains[better] - gains[worse]) / ideal
            wrong = expit(scores[worse] - scores[better])
            g[[better, worse]] += [change * wrong, -change * wrong]
            h[[better, worse]] += change * wrong * (1 - wrong)
    return g, h


def test_lambdas_are_those_of_the_definition(either, monkeypatch):
    rng, seen, rank_gradients = np.random.default_rng(0), [], type(either).rank_gradients

    def watched(backend, queries, rows, models, out):
        rank_gradients(backend, queries, rows, models, out)
        seen.extend(backend.get(array)[0, :42] for array in (out.g, out.h))

    monkeypatch.setattr(type(either), "rank_gradients", watched)
    monkeypatch.setattr(type(either), "repeatable", lambda _, work: work)
    scores, gains, query = rng.normal(size=42), rng.integers(0, 4, 42), np.arange(42) >= 6
    ranker = GPUBoostRanker(n_estimators=1, max_depth=1, has_time=True, device=either.name)
    ranker.fit(scores[:, None], gains, group_id=query, offset=scores)
    expected = np.hstack(
        [lambdas_by_swapping(scores[rows], gains[rows]) for rows in (~query, query)]
    )
    assert np.array(seen) == pytest.approx(expected, abs=1e-6)
