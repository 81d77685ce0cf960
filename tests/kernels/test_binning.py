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
    gpu.bin_rows(gpu.put(X), gpu.put(np.int32([0, 1])), gpu.put(borders), 0, columns)
    expected = np.where(np.isnan(X.T), 0, 1 + (borders[:, None] < X.T[:, :, None]).sum(axis=2))
    np.testing.assert_array_equal(columns.get()[:, :500], expected)


def borders_of(backend, values, max_bin):
    sample = backend.zeros((1, len(values)), np.int64)
    backend.sample_rows(np.array(values, float)[:, None], np.arange(len(values)), sample, 0)
    (borders,) = backend.find_borders(sample, max_bin)[0]
    return borders[borders < np.inf].tolist()


@pytest.mark.parametrize(
    ("values", "max_bin", "expected"),
    [
        ([5, 1, np.nan, 2, 2], 255, [1.5, 3.5]),  # every missing target, halfway
        (range(1_000), 4, [249.5, 499.5, 749.5]),  # quartiles
        (np.arange(100.0) ** 3, 2, [(49**3 + 50**3) / 2]),  # by rank, not by range
        ([0] * 900 + [*range(1, 101)], 5, [0.5, 25.5, 50.5, 75.5]),  # the light values share 4 bins
        ([*range(30), *[30] * 500, *range(31, 91)], 4, [29.5, 30.5, 60.5]),
        ([7, 7, 7], 255, []),
        ([1.0, np.nextafter(1, 2)], 255, []),  # only rounding can have parted them
        ([2.0**52, 2.0**52 + 1], 255, [2.0**52]),  # no number lies between
    ],
)
def test_borders_are_those_worked_out_by_hand(either, values, max_bin, expected):
    assert borders_of(either, values, max_bin) == expected
