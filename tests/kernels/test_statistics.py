import numpy as np
import pytest

from gpuboost.backends.cuda import CudaBackend
from gpuboost.backends.protocol import Ordering
from tests.kernels.cases import Case
from tests.tables import mixed

CASES = {
    "regression": Case(mixed(), max_ctr_complexity=3, evaluated=True),
    "weighted classes": Case(mixed(), 3, weighted=True, max_ctr_complexity=2),
    "in time order": Case(mixed(), 2, has_time=True),
    "in groups": Case(mixed(), "ranking"),
}


@pytest.mark.parametrize("case", CASES)
def test_statistics_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["earlier_sums"]


def test_earlier_sums_leave_out_the_row_its_block_and_all_later_rows(each_gpu):
    gpu, rng = CudaBackend(0), np.random.default_rng(0)
    ids, amounts = rng.integers(0, 7, 700, np.int32), rng.integers(-99, 99, (700, 2))
    rows, blocks = rng.permutation(700).astype(np.int32), np.arange(700, dtype=np.int32) // 3
    order = Ordering(gpu.put(rows), gpu.put(blocks))
    found = gpu.earlier_sums(gpu.put(ids), 7, gpu.put(amounts), order).get()
    block_of = blocks[np.argsort(rows)]
    counted = (ids[:, None] == ids) & (block_of[:, None] > block_of)
    np.testing.assert_array_equal(found, counted @ amounts)


def test_levels_that_share_a_place_in_the_cache_keep_their_own_totals(each_gpu):
    gpu, rng = CudaBackend(0), np.random.default_rng(0)
    ids, amounts = rng.integers(0, 9, 700, np.int32) * 512, rng.integers(-(2**50), 2**50, (700, 2))
    expected = (np.arange(4_097)[:, None] == ids) @ np.c_[amounts, np.ones(700, int)]
    np.testing.assert_array_equal(
        gpu.level_totals(gpu.put(ids), 4_097, gpu.put(amounts)).get(), expected
    )
