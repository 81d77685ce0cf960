import sys
import warnings

import pytest

from gpuboost import GPUBoostRegressor
from gpuboost.backends import devices
from gpuboost.backends.devices import Card, Inventory
from tests.emulator import emulated, facade, machine
from tests.tables import linear

CARD = [Card("A card", "0000:00:00.0", 1 << 30, 1 << 30)]


def device_of(device="auto"):
    return GPUBoostRegressor(n_estimators=1, max_depth=1, device=device).fit(*linear(20)).device_


@pytest.fixture
def card(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "inventory", lambda: Inventory(CARD, "580.1", 13))
    with emulated() as emulator:
        yield emulator


def test_auto_takes_a_usable_card(card):
    assert (device_of(), device_of("cpu")) == ("cuda:0", "cpu")


def test_without_a_card_auto_is_silent_and_cuda_raises(monkeypatch):
    monkeypatch.setattr(devices, "inventory", lambda: Inventory([]))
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
        devices, "inventory", lambda: Inventory(CARD, "470", 11)
    ),
    "sm_70.*another card": lambda m, card: m.setattr(
        card, "profile", machine.Profile("70", 1 << 16, 2048, 2)
    ),
    "libnvrtc.*`cuda13`": lambda m, _: m.setattr(facade, "RawModule", broken),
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


def test_a_device_number_too_high_is_refused(card):
    with pytest.raises(RuntimeError, match="no device cuda:3"):
        device_of("cuda:3")
