"""The command `gpuboost info`, which describes a model or tests the GPUs."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from gpuboost import __version__
from gpuboost.cli.about_model import about_model
from gpuboost.runtime.threads import Threads


def info(
    model: Annotated[Path | None, Argument(help="The model file to describe.")] = None,
) -> None:
    """Describe a model file, or without one, list the GPUs and test the kernels on each."""
    if model is None:
        _test_cards()
    else:
        print(about_model(model))


def _test_cards() -> None:
    from gpuboost.devices import probe

    found = probe.inventory()
    print(f"gpuboost {__version__}; {Threads().n_threads} CPU thread(s)")
    if found.driver:
        print(f"Driver {found.driver}, for CUDA {found.cuda}")
    for card in found.cards:
        memory = "memory not reported"
        if card.free_bytes is not None and card.total_bytes is not None:
            memory = f"{card.free_bytes / 2**30:.1f} of {card.total_bytes / 2**30:.1f} GiB free"
        print(f"{card.name} at {card.pci_bus_id or 'an unknown place'}: {memory}")
    first = probe.verdict_on(0)
    try:
        import cupy

        count = cupy.cuda.runtime.getDeviceCount()
        buses = [cupy.cuda.Device(index).pci_bus_id for index in range(count)]
    except Exception:  # the verdict has the cause
        buses = []
    if not buses:
        print(f"No usable GPU, so training runs on the CPU. {first.fault}")
    for index, bus in enumerate(buses):
        verdict = probe.verdict_on(index)
        launches = "as CUDA graphs" if verdict.graphs else "kernel by kernel, as CUDA graphs failed"
        passed = f"self-test passed, bit for bit; trees are launched {launches}"
        print(f"cuda:{index} at {bus}: {verdict.fault or passed}")
    if any(verdict.fault for verdict in probe.memory.verdicts.values()):
        raise RuntimeError("A GPU failed its self-test. Use --device cpu, or another GPU.")
