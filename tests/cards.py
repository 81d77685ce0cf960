"""The GPU that tests run on: a real one if there is one, else the emulator."""

import os
from contextlib import nullcontext
from functools import cache
from unittest import mock

from gpuboost.devices.inventory import inventory
from gpuboost.runtime import launcher
from tests.emulator import PROFILES, emulated


@cache
def has_card():
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and bool(inventory().cards)


def profiles():
    """On all of a card's SMs, no loop of a kernel goes round for a test's few rows."""
    return ["card", "card with 2 SMs"] if has_card() else list(PROFILES)


def a_gpu(profile="sm_90"):
    if not has_card():
        return emulated(profile)
    if profile == "card with 2 SMs":
        return mock.patch.object(launcher, "usual_shapes", return_value=launcher.Shapes(2, 4))
    return nullcontext()
