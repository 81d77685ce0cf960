import threading
import time

import numpy as np
import pytest

from gpuboost.cluster import nccl
from gpuboost.cluster.nccl import through_nccl
from gpuboost.runtime.cards import on_card, to_card
from tests.emulator import emulated
from tests.kernels.cases import Case
from tests.shards import fit_on_shards
from tests.tables import content, mixed
from tests.thread_workers import in_threads

CALL = Case(
    mixed(120), "regression", evaluated=True, loss="absolute_error", max_bin=7, max_depth=2
).call


@pytest.fixture
def library():
    """The stand-in for NCCL on two cards. A test must leave it with no communicator or misuse."""
    with emulated(n_cards=2):
        yield nccl.library()
        assert all(one.is_aborted for one in nccl.library().communicators)
        assert nccl.library().misuses == []


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.mark.parametrize(("n_cards", "devices"), [(3, "012"), (2, "010")])
def test_workers_take_a_card_each_and_use_nccl_only_if_none_is_shared(n_cards, devices):
    estimator, X, y, arguments = CALL()
    expected = content(estimator.set_params(device="cpu").fit(X, y, **arguments))
    with emulated(n_cards=n_cards):
        found = fit_on_shards(estimator.set_params(device="cuda"), X, y, arguments, [0.5, 0.2, 0.3])
        assert bool(nccl.library().n_sums) == (n_cards == 3)
    assert "".join(one.device_[-1] for one in found) == devices
    assert {*map(content, found)} == {expected}


def test_without_nccl_sums_go_through_the_hosts_with_a_warning(library, monkeypatch):
    with monkeypatch.context() as patches, pytest.warns(UserWarning, match="nvidia-nccl"):
        patches.setattr(nccl, "library", lambda: None)
        fit_on_shards(*CALL(device="cuda"), [0.5, 0.5])
    assert not library.communicators


def test_a_sum_that_waits_for_a_failed_worker_is_aborted_between_calls(library):
    ended = threading.Event()

    def work(hosts):
        with on_card(hosts.rank), through_nccl(hosts, ended) as workers:
            if hosts.rank == 0:
                workers.sum(to_card(np.ones(3, np.int64)))
            wait_until(lambda: library.communicators[0].arrived)
            ended.set()

    with pytest.raises(RuntimeError, match="aborted"):
        in_threads(2, work)


def test_a_worker_that_is_lost_during_the_set_up_leaves_no_other_waiting(library):
    ended = threading.Event()

    def work(hosts):
        if hosts.rank == 0:
            with through_nccl(hosts, ended):
                pytest.fail("The set-up has ended without the second worker.")
        hosts.gather(None)  # it learns where to meet, and never comes
        wait_until(lambda: library.communicators)
        ended.set()

    with pytest.raises(RuntimeError, match="aborted"):
        in_threads(2, work)


def test_a_worker_that_waits_for_its_card_is_freed_by_the_watching_thread(library):
    ended = threading.Event()

    def work(hosts):
        with on_card(hosts.rank), through_nccl(hosts, ended):
            hosts.gather(None)
            ended.set()
            wait_until(lambda: all(one.is_aborted for one in library.communicators))

    in_threads(2, work)


def test_an_error_of_nccl_is_raised_with_its_words(library):
    ended = threading.Event()

    def work(hosts):
        with through_nccl(hosts, ended):  # both on the first card
            pass

    with pytest.raises(RuntimeError, match="NCCL failed: invalid usage"):
        in_threads(2, work)
    ended.set()
