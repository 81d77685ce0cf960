"""The cost of a tree as the emulator counts it: plain, symmetric, 28 features, depth 6."""

from collections import Counter
from functools import cache
from unittest import mock

import numpy as np
import pytest

from gpuboost.training.run import Run
from tests.emulator import emulated
from tests.kernels.cases import Case

N_FEATURES, DEPTH = 28, 6
FEWER, MORE = 32_768, 65_536  # both fill every grid of the sm_75 profile


@cache
def one_tree(n_rows, constant=False):
    """(totals, counts of the histogram kernel) for a tree whose splits all halve their node."""
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, N_FEATURES), np.float32)
    if constant:  # but for one row, or the columns would be dropped
        X[1:, DEPTH:] = 0
    y = (X[:, :DEPTH] > 0.5) @ np.linspace(2, 1, DEPTH)
    batches, counted = Run.batches, []

    def counting(run):
        card.totals.clear()
        card.by_kernel.clear()
        run._boost()  # one tree more than the fit will collect
        counted.extend([Counter(card.totals), Counter(card.by_kernel["build_histograms"])])
        card.count_traffic = False
        run.ws.state[0] = 0
        return batches(run)

    with emulated("sm_75", count_traffic=True) as card, mock.patch.object(Run, "batches", counting):
        Case((X, y), n_estimators=1, max_depth=DEPTH, random_strength=0).fit(device="cuda")
    return counted


def test_a_row_costs_at_most_260_bytes_of_global_traffic():
    fewer, more = (one_tree(n)[0] for n in (FEWER, MORE))
    sectors = sum(more[kind] - fewer[kind] for kind in ("sectors", "atomic_sectors"))
    assert 112 < 32 * sectors / (MORE - FEWER) <= 260  # reading the tiles alone takes 112


def test_a_visited_cell_costs_at_most_two_shared_atomics():
    cells = FEWER * N_FEATURES * (1 + (DEPTH - 1) / 2)
    assert cells < one_tree(FEWER)[1]["shared_atomics"] <= 2 * cells


@pytest.mark.parametrize("constant", [False, True])
def test_histograms_have_no_bank_conflict(constant):
    counts = (one_tree(4096, True) if constant else one_tree(FEWER))[1]
    assert counts["shared_atomics"] and counts["bank_conflicts"] == 0


def test_a_tree_takes_at_most_48_launches_and_neither_allocates_nor_waits():
    totals = one_tree(FEWER)[0]
    assert 0 < totals["launches"] <= 48
    assert totals["allocations"] == totals["waits"] == 0
