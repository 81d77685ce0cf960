import numpy as np

from gpuboost import __version__
from gpuboost.model import storage
from gpuboost.runtime.threads import Threads


def info() -> None:
    """List the GPUs, and test the kernels on each against the CPU."""
    from gpuboost.backends.devices import inventory, obstacle

    found = inventory()
    print(f"gpuboost {__version__}; {Threads().n_threads} CPU thread(s)")
    if found.driver:
        print(f"Driver {found.driver}, for CUDA {found.cuda}")
    for card in found.cards:
        memory = "memory not reported"
        if card.free_bytes is not None and card.total_bytes is not None:
            memory = f"{card.free_bytes / 2**30:.1f} of {card.total_bytes / 2**30:.1f} GiB free"
        print(f"{card.name} at {card.pci_bus_id}: {memory}")
    if why := obstacle(0, found):
        print(f"No usable GPU, so training runs on the CPU. {why}")
        return
    import cupy

    for index in range(cupy.cuda.runtime.getDeviceCount()):
        label = f"cuda:{index} at {cupy.cuda.Device(index).pci_bus_id}"
        if why := obstacle(index, found):
            print(f"{label}: unusable. {why}")
        elif trial_model(f"cuda:{index}") == trial_model("cpu"):
            print(f"{label}: self-test passed; its model equals the CPU's, bit for bit")
        else:
            raise RuntimeError(
                f"{label}: self-test failed; its model differs from the CPU's. Use --device cpu."
            )


def trial_model(device: str) -> bytes:
    from gpuboost.estimators.classifier import GPUBoostClassifier

    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(600, 2)), rng.integers(0, 20, (600, 2))])
    y = X[:, 0] + X[:, 2] % 2 > rng.normal(size=600)
    X[::9, 1] = np.nan
    classifier = GPUBoostClassifier(
        n_estimators=3, max_depth=4, boosting_type="ordered", cat_features=[2, 3], device=device
    )
    return storage.to_bytes(classifier.fit(X, y).model_.ensemble)
