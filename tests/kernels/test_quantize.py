import numpy as np
import pytest

from tests.kernels.cases import Case, numbers, with_outlier, with_target

CASES = {
    "every prefix": Case(numbers(333), boosting_type="ordered"),
    "a bag": Case(numbers(), 2, subsample=0.5),
    "a sketch of 11 classes": Case(numbers(), 11),
    "gradients of zero": Case(with_target(numbers(), np.zeros_like)),
}


@pytest.mark.parametrize("case", CASES)
def test_fixed_point_gradients_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["quantize"]


@pytest.mark.parametrize("boosting_type", ["plain", "ordered"])
def test_an_outlier_gives_the_tree_30_bit_gradients(twins, boosting_type):
    Case(with_target(numbers(3000), with_outlier), boosting_type=boosting_type).fit()
    assert twins.saw_30_bits
