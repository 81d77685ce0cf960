import multiprocessing
import sys
import warnings
from types import SimpleNamespace
from unittest import mock

import pynvml
import pytest

from gpuboost import GPUBoostRegressor
from gpuboost.devices import known_answers, probe
from gpuboost.devices.inventory import Card, Inventory, inventory
from tests.emulator import emulated, facade, machine
from tests.tables import linear

CARD = [Card("A card", "0000:00:00.0", 1 << 30, 1 << 30)]


def device_of(device="auto"):
    return GPUBoostRegressor(n_estimators=1, max_depth=1, device=device).fit(*linear(20)).device_


@pytest.fixture
def listed(monkeypatch):
    """NVML lists a card, and the check is given the right answers, to save time."""
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(probe, "inventory", lambda: Inventory(CARD, "580.1", 13))
    monkeypatch.setattr(known_answers, "answers", mock.Mock(return_value=known_answers.stored()))


@pytest.fixture
def card(listed):
    with emulated(proven=False) as emulator:
        yield emulator


def test_auto_takes_a_usable_card(card):
    assert (device_of(), device_of("cpu")) == ("cuda:0", "cpu")


def test_without_a_card_auto_is_silent_and_cuda_raises(monkeypatch):
    monkeypatch.setattr(probe, "inventory", lambda: Inventory([]))
    monkeypatch.setattr(probe.memory, "verdicts", {})
    monkeypatch.setitem(sys.modules, "cupy", None)
    with warnings.catch_warnings(action="error"):
        assert device_of() == "cpu"
    with pytest.raises(RuntimeError, match=r"No NVIDIA card.*--gpus all"):
        device_of("cuda")


def broken(*_, **__):
    raise RuntimeError("libnvrtc.so.13: cannot open shared object file")


FAULTS = {
    "CuPy cannot be imported.*`cuda13`": lambda m, _: m.setitem(sys.modules, "cupy", None),
    "runs CUDA 11.*Upgrade": lambda m, _: m.setattr(
        probe, "inventory", lambda: Inventory(CARD, "470", 11)
    ),
    "sm_70.*another card": lambda m, card: m.setattr(
        card, "profile", machine.Profile("70", 1 << 16, 2048, 2)
    ),
    "libnvrtc.*`cuda13`": lambda m, _: m.setattr(facade, "RawModule", broken),
    "the card to itself": lambda m, card: m.setattr(card, "busy", (0,)),
    "no free memory.*Stop": lambda m, card: m.setattr(card, "memory", 0),
}


@pytest.mark.parametrize("words", FAULTS)
def test_an_unusable_card_gets_its_cause_and_cure(card, words):
    with pytest.MonkeyPatch.context() as patches:
        FAULTS[words](patches, card)
        with pytest.warns(UserWarning, match=words):
            assert device_of() == "cpu"
        with pytest.raises(RuntimeError, match=words):
            device_of("cuda")
    assert device_of() == "cuda:0"  # once the obstacle has gone


def test_a_device_number_too_high_is_refused(card):
    with pytest.raises(RuntimeError, match="no device cuda:3"):
        device_of("cuda:3")


def test_a_home_in_which_cupy_cannot_make_its_cache_gets_the_cure(listed):
    with emulated(proven=False, import_error=PermissionError(13, "Permission denied", "/.cupy")):
        with pytest.warns(UserWarning, match=r"/\.cupy.*CUPY_CACHE_DIR"):
            assert device_of() == "cpu"
        with pytest.raises(RuntimeError, match="CUPY_CACHE_DIR"):
            device_of("cuda")


def nvml_with_a_closed_card(monkeypatch):
    def handle(index):
        if index == 0:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        return index

    answers = {
        "nvmlInit": None,
        "nvmlShutdown": None,
        "nvmlDeviceGetCount": 2,
        "nvmlSystemGetCudaDriverVersion": 13_000,
        "nvmlSystemGetDriverVersion": "580.1",
        "nvmlDeviceGetName": "A card",
        "nvmlDeviceGetPciInfo": SimpleNamespace(busId="0000:01:00.0"),
        "nvmlDeviceGetMemoryInfo": SimpleNamespace(free=1, total=2),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, mock.Mock(return_value=answer))
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", handle)


def test_a_card_that_nvml_may_not_open_hides_no_other(listed, monkeypatch):
    nvml_with_a_closed_card(monkeypatch)
    found = inventory.__wrapped__()
    assert [card.total_bytes for card in found.cards] == [None, 2] and found.cuda == 13
    monkeypatch.setattr(probe, "inventory", lambda: found)
    with emulated(proven=False, import_error=ImportError()), pytest.warns(match="CuPy cannot"):
        assert device_of() == "cpu"


def test_a_card_is_probed_once_in_a_process(card):
    device_of()
    checks, probes = (
        known_answers.answers.call_count,
        card.by_kernel["hash_rows"]["launches"],
    )
    GPUBoostRegressor(n_estimators=1, has_time=True).fit(*linear(20))
    assert known_answers.answers.call_count == checks > 0
    assert card.by_kernel["hash_rows"]["launches"] == probes


def refusal(answer):
    with pytest.raises(RuntimeError) as raised:
        device_of("cuda")
    answer.put(str(raised.value))


def test_a_child_forked_after_a_gpu_fit_is_told_to_spawn(card):
    assert device_of() == "cuda:0"
    forking = multiprocessing.get_context("fork")
    answer = forking.Queue()
    child = forking.Process(target=refusal, args=(answer,))
    child.start()
    message = answer.get(timeout=60)
    child.join()
    assert '"spawn"' in message and "Install" not in message
