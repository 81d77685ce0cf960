import numpy as np
import pytest

from gpuboost.backends.cuda import CudaBackend
from tests.kernels.cases import Case, numbers

CASES = {
    "one row": Case(numbers(1)),
    "33 columns of float32": Case(numbers(70, 33, dtype=np.float32)),
    "missing values": Case(numbers(300, missing=0.3), evaluated=True),
    "all missing": Case(numbers(40, missing=1.0)),
    "heavy values among light ones": Case(
        (np.round(numbers(3_000)[0] ** 3, 1), numbers(3_000)[1]), max_bin=30
    ),
    "few bins": Case(numbers(600), max_bin=5),
    "rotated pairs, rows permuted": Case(
        numbers(missing=0.1), rotated_splits=True, boosting_type="ordered"
    ),
    "extremes": Case(
        (
            np.array([[-np.inf, -1e308, -0.0, 0.0, 1e-300, 1e308, np.inf, np.nan] * 3]).T,
            np.arange(24.0) % 8,
        )
    ),
    "float32 denormals": Case(
        (np.float32([[1e-45, 3e-45, 0, -1e-44, 1e-39] * 4]).T, np.arange(20.0) % 5)
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_bins_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["find_borders"]


def test_a_bin_counts_the_borders_below_a_value(each_gpu):
    gpu, (X, _) = CudaBackend(0), numbers(500, 2, missing=0.1)
    borders = np.full((2, 256), np.inf)
    borders[0, :254], borders[1, :3] = np.linspace(-2, 2, 254), np.sort(X[X[:, 1] > 0, 1][:3])
    columns = gpu.zeros((2, 512), np.uint8)
    gpu.bin_rows(X, gpu.put(np.int32([0, 1])), gpu.put(borders), 0, columns)
    expected = np.where(np.isnan(X.T), 0, 1 + (borders[:, None] < X.T[:, :, None]).sum(axis=2))
    np.testing.assert_array_equal(columns.get()[:, :500], expected)
