import pytest

from tests.kernels.cases import Case, numbers, with_target

CASES = {
    "weights and a bag": Case(numbers(1500), weighted=True, subsample=0.7),
    "supporting models": Case(numbers(), 3, boosting_type="ordered", newton_steps=3),
    "steps past Huber's knee": Case(
        with_target(numbers(), lambda y: y + 99 * (y > 1)), loss="huber", newton_steps=2
    ),
    **{
        f"toward the parent, {policy}": Case(
            numbers(),
            3,
            grow_policy=policy,
            max_depth=7,
            max_bin=8,
            n_estimators=1,
            shrink_to_parent=True,
            reg_alpha=0.1,
            min_samples_leaf=3,
            newton_steps=2,
        )
        for policy in ("symmetric", "depthwise")
    },
    "quantiles toward the parent": Case(
        numbers(), loss="absolute_error", grow_policy="lossguide", shrink_to_parent=True
    ),
    "light leaves": Case(numbers(40), min_child_weight=6),
    "too many leaves to stage": Case(numbers(100, 1), n_estimators=1, max_depth=11, max_bin=8),
}


@pytest.mark.parametrize("case", CASES)
def test_leaf_values_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["sum_leaves"]
