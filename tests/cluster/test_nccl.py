import threading

import numpy as np
import pytest

from gpuboost.cluster.nccl import through_nccl
from gpuboost.cluster.threads import in_threads
from gpuboost.runtime.cards import on_card, to_card
from tests.emulator import emulated, nccl
from tests.kernels.cases import Case
from tests.shards import fit_on_shards
from tests.tables import content, mixed

CALL = Case(
    mixed(120), "regression", evaluated=True, loss="absolute_error", max_bin=7, max_depth=2
).call


@pytest.mark.parametrize(("n_cards", "devices"), [(3, "012"), (2, "010")])
def test_workers_take_a_card_each_and_use_nccl_only_if_none_is_shared(n_cards, devices):
    estimator, X, y, arguments = CALL()
    expected = content(estimator.set_params(device="cpu").fit(X, y, **arguments))
    with emulated(n_cards=n_cards) as machine:
        found = fit_on_shards(estimator.set_params(device="cuda"), X, y, arguments, [0.5, 0.2, 0.3])
    assert "".join(one.device_[-1] for one in found) == devices
    assert {*map(content, found)} == {expected}
    assert bool(machine.totals["nccl_calls"]) == (n_cards == 3)


def test_without_nccl_sums_go_through_the_hosts_with_a_warning(monkeypatch):
    monkeypatch.setattr(nccl, "available", False)
    with emulated(n_cards=2) as machine, pytest.warns(UserWarning, match="nvidia-nccl"):
        fit_on_shards(*CALL(device="cuda"), [0.5, 0.5])
    assert not machine.totals["nccl_calls"]


def test_a_sum_that_waits_for_a_failed_worker_is_aborted():
    ended = threading.Event()

    def work(hosts):
        with on_card(hosts.rank), through_nccl(hosts, ended) as workers:
            if hosts.rank:
                return ended.set()
            workers.sum(to_card(np.ones(3, np.int64)))

    with emulated(n_cards=2), pytest.raises(nccl.NcclError, match="aborted"):
        in_threads(2, work)
