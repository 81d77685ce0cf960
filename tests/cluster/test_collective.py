import math

import numpy as np
import pytest

from gpuboost.cluster.moves import Move, at_first_row, count_distinct
from gpuboost.cluster.shard import Shard
from tests.thread_workers import in_threads

CUTS = [3, 3, 400]


def on_four(array, work):
    return in_threads(4, lambda workers: work(workers, np.split(array, CUTS)[workers.rank]))


@pytest.mark.parametrize("scale", [1e-300, 1.0, 1e300])
def test_a_mean_is_that_of_an_exact_sum(scale):
    values = np.random.default_rng(0).normal(size=1_000) * scale
    means = on_four(values, lambda workers, own: Shard.of(workers, len(own)).mean(own))
    assert len(set(means)) == 1
    assert means[0] == pytest.approx(math.fsum(values) / 1_000, rel=1e-15, abs=0)


def test_labels_are_counted_and_traced_to_their_first_row_across_workers():
    labels = np.random.default_rng(0).integers(0, 300, 1_000).astype(np.uint64)
    assert on_four(labels, count_distinct) == [len(set(labels))] * 4
    rows = np.c_[labels, np.arange(1_000, dtype=np.uint64)]
    firsts = on_four(rows, lambda workers, own: at_first_row(workers, *own.T))
    assert np.concatenate(firsts).tolist() == [labels.tolist().index(label) for label in labels]


def test_a_move_is_a_stable_sort_that_keeps_each_key_on_one_worker():
    keys = np.random.default_rng(0).integers(0, 40, 1_000).astype(np.uint64)
    rows = np.c_[keys, np.arange(1_000, dtype=np.uint64)]
    moved = on_four(rows, lambda workers, own: Move(workers, own[:, 0], 10 * workers.rank)(own))
    assert np.array_equal(np.concatenate(moved)[:, 1], np.argsort(keys, kind="stable"))
    assert [set(own[:, 0] // 10) for own in moved] == [{0}, {1}, {2}, {3}]


def test_an_error_on_one_worker_stops_the_others_and_is_raised():
    with pytest.raises(ZeroDivisionError):
        in_threads(3, lambda workers: workers.gather(1 / (workers.rank - 1)))


def test_floats_are_not_added_up():
    with pytest.raises(TypeError, match="integers"):
        in_threads(2, lambda workers: workers.sum(np.zeros(1)))
