import numpy as np
import pytest

from gpuboost.backends.cuda import CudaBackend
from gpuboost.backends.protocol import Levels
from gpuboost.backends.structs import Bins
from gpuboost.cluster.shard import Shard
from gpuboost.cluster.workers import ALONE
from gpuboost.dataset.examples import Examples
from gpuboost.features.statistics import NEVER, Recipe, TargetSums, recipes_on_device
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
    assert twins.calls["scan_levels"]


def test_each_permutation_sees_the_groups_before_a_row_in_it_and_no_others(either):
    """The first is the stored order, the second that turned by half, and the third its reverse."""
    rng, n = np.random.default_rng(0), 96
    ids, group_numbers, y = (
        rng.integers(0, 5, n, np.int32),
        np.arange(n, dtype=np.int32) // 3,
        rng.random(n),
    )
    sums = TargetSums(
        either, Examples(Shard.of(ALONE, n), y[:, None], group_numbers=group_numbers), y[:, None]
    )
    empty_csr = (either.zeros((0,), kind) for kind in (np.int64, np.int32, np.uint8, np.uint8))
    bins = Bins(
        either.zeros((0, n), np.uint8),
        either.zeros((3, n), np.uint8),
        either.put(np.int32([[0], [1], [2]])),
        *empty_csr,
        0,
        1,
        n,
    )
    borders = np.append(np.linspace(0.3, 0.7, 31), np.inf)
    by_level = sums.level_sums(Levels(either.put(ids), 5), NEVER)
    recipes, first_features = (
        recipes_on_device(either, [sums.recipe(1, 1.0)]),
        either.put(np.int32([0])),
    )
    either.bin_statistics(by_level, recipes, either.put(borders[None]), bins, first_features)
    turned = (group_numbers + 16) % 32
    for found, position in zip(
        either.get(bins.derived), (group_numbers, turned, -turned), strict=True
    ):
        seen = (ids[:, None] == ids) & (position[:, None] > position)
        statistic = (seen @ y + y.mean()) / (seen.sum(axis=1) + 1)
        assert found.tolist() == (1 + np.searchsorted(borders, statistic)).tolist()


def test_levels_that_share_a_place_in_the_cache_keep_their_own_totals(each_gpu):
    gpu, rng = CudaBackend(0), np.random.default_rng(0)
    ids, amounts = rng.integers(0, 9, 700, np.int32) * 512, rng.integers(-(2**50), 2**50, (700, 2))
    expected = (np.arange(4_097)[:, None] == ids) @ np.c_[amounts, np.ones(700, int)]
    np.testing.assert_array_equal(
        gpu.level_totals(Levels(gpu.put(ids), 4_097), gpu.put(amounts)).get(), expected
    )


@pytest.mark.parametrize("n_sampled", [1, 31, 2_500])
def test_borders_lie_at_the_ranks_of_the_sorted_sample(either, n_sampled):
    rng = np.random.default_rng(0)
    means = rng.normal(size=(2, n_sampled)).astype(np.float32).astype(np.float64)
    counts = rng.geometric([[0.3], [0.001]], (2, n_sampled)) * 1.0
    sample = np.array([means[0], counts[0], means[1], counts[1]])  # two groupings
    recipes = recipes_on_device(either, [Recipe(1, 0.0, 1.0), Recipe(0, 0.0, 1.0)])
    found = either.get(either.statistic_borders(either.put(sample), recipes))
    steps = np.arange(1, 32)
    for borders, values in zip(found[::2], np.sort(means), strict=True):
        low, high = values[n_sampled // 500], values[-1 - n_sampled // 500]
        assert np.array_equal(borders[borders < np.inf], np.unique(low + (high - low) * steps / 32))
    for borders, values in zip(found[1::2], np.sort(counts), strict=True):
        expected = np.unique(values[steps * n_sampled // 32]) + 0.5
        assert np.array_equal(borders[borders < np.inf], expected)
