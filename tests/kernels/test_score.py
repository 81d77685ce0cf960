import numpy as np
import pytest

from tests.kernels.cases import Case, numbers

CASES = {
    **{
        f"{boosting_type}, {score}, {policy}": Case(
            numbers(missing=0.1),
            boosting_type=boosting_type,
            score_function=score,
            grow_policy=policy,
            n_estimators=1,
        )
        for boosting_type in ("plain", "ordered")
        for score in ("gain", "cosine")
        for policy in ("symmetric", "lossguide")
    },
    "column sampling and noise": Case(numbers(100, 9), colsample_bylevel=0.4, random_strength=5),
    "pruning": Case(numbers(), grow_policy="depthwise", min_split_gain=4, min_child_weight=20),
    **{
        f"an L1 penalty, least rows and a tree's sample, {boosting_type}, {policy}": Case(
            numbers(200, 5),
            2,
            reg_alpha=1.5,
            min_samples_leaf=15,
            colsample_bytree=0.6,
            colsample_bylevel=0.5,
            boosting_type=boosting_type,
            grow_policy=policy,
            max_bin=16,
        )
        for boosting_type in ("plain", "ordered")
        for policy in ("symmetric", "depthwise")
    },
    "interactions by branch": Case(
        numbers(100, 4), interaction_constraints=[[0, 1], [1, 3]], grow_policy="lossguide"
    ),
    "no regularisation": Case(numbers(12), reg_lambda=0, min_child_weight=0),
    "ties": Case((np.tile(numbers()[0], 2), numbers()[1]), random_strength=0),
    "interactions": Case(numbers(100, 4), interaction_constraints=[[0, 1], [1, 3]]),
    "more terms than threads": Case(
        numbers(300, 2), 4, n_estimators=1, max_depth=6, max_bin=16, score_function="cosine"
    ),
    "too many features to choose in every block": Case(
        numbers(20, 2_100), n_estimators=1, max_depth=1, max_bin=4
    ),
    "more features than threads": Case(numbers(20, 140), n_estimators=1, max_depth=1),
}


@pytest.mark.parametrize("case", CASES)
def test_splits_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["score"] and (twins.calls["partition"] or twins.calls["propose_splits"])
