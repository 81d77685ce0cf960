"""The GPU that tests run on: a real one if there is one, else the emulator."""

import os
from contextlib import nullcontext
from functools import cache

from gpuboost.backends.devices import inventory
from tests.emulator import PROFILES, emulated


@cache
def has_card():
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and bool(inventory().cards)


def profiles():
    return ["card"] if has_card() else list(PROFILES)


def a_gpu(profile="sm_90"):
    return nullcontext() if has_card() else emulated(profile)
