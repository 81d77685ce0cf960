import pytest

from tests.kernels.cases import Case, numbers

CASES = {
    **{
        f"{policy}, {boosting_type}": Case(
            numbers(missing=0.1),
            monotone_constraints=[-1, 0, 1],
            max_depth=7,
            grow_policy=policy,
            boosting_type=boosting_type,
            max_bin=16,
        )
        for policy in ("symmetric", "depthwise")
        for boosting_type in ("plain", "ordered")
    },
    "shallow": Case(numbers(), monotone_constraints=[1, 0, -1], grow_policy="depthwise"),
    "leaf-wise": Case(
        numbers(), monotone_constraints=[1, 0, -1], grow_policy="lossguide", max_depth=9, max_bin=16
    ),
    "quantiles": Case(
        numbers(), monotone_constraints=[1, 1, 1], loss="quantile", quantile=[0.2, 0.8]
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_projected_leaves_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["project"]
