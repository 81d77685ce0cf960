import numpy as np
import pytest

from gpuboost.backends.cpu import CpuBackend
from gpuboost.backends.cuda import CudaBackend
from gpuboost.backends.feature_structs import Codes
from tests.kernels.cases import Case
from tests.tables import content, mixed

CASES = {
    "pairs and triples": Case(
        mixed(), max_ctr_complexity=3, evaluated=True, n_estimators=4, max_bin=16
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_levels_equal_their_twins(twins, case):
    CASES[case].fit()
    assert twins.calls["count_levels"] and twins.calls["number_levels"] and twins.calls["pair_keys"]


def test_keys_are_numbered_as_numpy_does(either):
    keys = np.random.default_rng(0).integers(-300, 300, 1_500) << 20
    distinct, places = np.unique(keys, return_inverse=True)
    levels = either.number_keys(either.put(keys), 600)
    assert either.get(levels.n_keys) == len(distinct)
    assert np.array_equal(either.get(levels.ids), places)
    assert np.array_equal(either.get(levels.keys)[: len(distinct)], distinct)


def test_rows_share_a_level_of_a_batch_if_they_share_its_member_and_all_its_codes(either):
    rng, n_rows, n_all_rows = np.random.default_rng(0), 600, 640
    categories = rng.integers(0, 14, (2, n_all_rows), np.int32)
    bins = rng.integers(0, 256, (1, n_all_rows), np.uint8)
    coarse = (np.arange(256, dtype=np.uint8) // 64)[None]
    codes = Codes(*map(either.put, (categories, bins, coarse)), 2, n_rows, n_all_rows, n_all_rows)
    by_factor = np.vstack([categories, bins // 64])
    combinations = [(0, 1), (1, 0), (1, 2, 0), (0,)]
    table = either.put(np.int32([[*member, -1, -1][:3] for member in combinations]))
    levels = [(m, *row) for m, member in enumerate(combinations) for row in by_factor[[*member]].T]
    sizes = [len(np.unique(by_factor[[*member], :n_rows].T, axis=0)) for member in combinations]
    assert either.get(either.count_levels(codes, table)).tolist() == sizes
    numbered = either.number_levels(codes, table, n_all_rows, [size + 40 for size in sizes])
    ids = either.get(numbered.ids).tolist()
    assert len(set(ids)) == len(set(levels)) == len(set(zip(ids, levels, strict=True)))
    assert max(ids) < numbered.capacity


@pytest.mark.parametrize("batch_rows", [1, 1_000])
def test_the_size_of_a_batch_changes_no_model(monkeypatch, batch_rows):
    case = Case(mixed(), 3, evaluated=True, max_ctr_complexity=4, n_estimators=60, device="cpu")
    expected = content(case.fit())
    monkeypatch.setattr(CpuBackend, "batch_rows", batch_rows)
    assert content(case.fit()) == expected


def test_several_batches_on_the_card_give_the_model_of_the_cpu(gpu, monkeypatch):
    case = Case(mixed(150), 2, evaluated=True, max_ctr_complexity=3, max_bin=15, n_estimators=5)
    monkeypatch.setattr(CudaBackend, "batch_rows", 500)
    assert content(case.fit(device="cuda")) == content(case.fit(device="cpu"))
