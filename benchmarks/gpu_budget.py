"""What a tree costs a GPU, counted in the machine code and on the emulator. It needs no GPU.

These are counts of work, and not times. `docs/benchmarks.md` says how each is taken.
"""

import json
import re
from argparse import ArgumentParser
from collections import Counter
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks import call_budget, fit_budget, report, sass
from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.runtime import kernels
from gpuboost.runtime.launcher import Launcher
from tests.emulator import emulated

N_FEATURES, DEPTH, ARCHITECTURE = 28, 6, 90
FEWER_ROWS, MORE_ROWS = 32_768, 65_536  # both fill every grid of the emulator's sm_75
_FEW_ROWS = 256  # enough to count launches
_PLAIN = {"boosting_type": "plain", "grow_policy": "symmetric", "rotated_splits": False}
LEAF_WISE = {"grow_policy": "lossguide", "max_leaves": 255, "max_depth": 64}
# Each with its number of classes, or 0 for regression.
VARIANTS = {
    "ordered": (2, {"boosting_type": "ordered"}),
    "multiclass": (8, {}),
    "depthwise": (2, {"grow_policy": "depthwise"}),
    "255_leaves": (2, LEAF_WISE),
    "quantile": (0, {"loss": "quantile", "quantile": 0.9}),
    "subsampled": (2, {"subsample": 0.8}),
}


def one_tree(
    X: np.ndarray, n_classes: int = 2, count_traffic: bool = True, **changes: object
) -> dict[str, Counter]:
    """The emulator's counts by kernel, and under "all" those of the whole round."""
    signal = (X[:, :DEPTH] > 0.5) @ np.linspace(2, 1, DEPTH)
    signal += np.random.default_rng(1).logistic(size=len(X))
    if n_classes:
        kind = GPUBoostClassifier
        y = np.searchsorted(np.quantile(signal, np.arange(1, n_classes) / n_classes), signal)
    else:
        kind = GPUBoostRegressor
        y = signal
    repeatable = Launcher.repeatable
    counted = {}

    def counting(gpu: Launcher, work: object) -> object:
        boost = repeatable(gpu, work)

        def counted_round() -> None:
            card.totals.clear()
            card.by_kernel.clear()
            card.count_traffic = count_traffic
            boost()
            card.count_traffic = False
            counted.clear()  # of any trial's tree before it
            counted.update({name: Counter(one) for name, one in card.by_kernel.items()})
            counted["all"] = Counter(card.totals)

        return counted_round

    settings = _PLAIN | {"n_estimators": 1, "max_depth": DEPTH, "random_strength": 0} | changes
    with emulated("sm_75") as card, mock.patch.object(Launcher, "repeatable", counting):
        kind(**settings, device="cuda", verbose=False).fit(X, y)
    return counted


def uniform(n_rows: int) -> np.ndarray:
    """The best splits of `one_tree` halve these, which is the most work for subtraction."""
    return np.random.default_rng(0).random((n_rows, N_FEATURES), np.float32)


@cache
def plain_tree(n_rows: int) -> dict[str, Counter]:
    return one_tree(uniform(n_rows))


def growth_a_row(kernel: str, *counters: str) -> float:
    fewer, more = (plain_tree(n_rows)[kernel] for n_rows in (FEWER_ROWS, MORE_ROWS))
    return sum(more[name] - fewer[name] for name in counters) / (MORE_ROWS - FEWER_ROWS)


def bytes_a_row(kernel: str = "all") -> float:
    return 32 * growth_a_row(kernel, "sectors", "atomic_sectors")


def _code_of(kernel: str, number_t: str) -> str:
    files = (path.stem for path in kernels.folder().glob("*.cu"))
    file = next(file for file in files if kernel in kernels.signatures(file))
    return kernels.source(file, number_t=number_t)


def _row_loop_lines() -> set[sass.Place]:
    """The lines of every FOR_ROWS loop, to the end of its indented body."""
    places = set()
    for path in kernels.folder().glob("*.cu*"):
        text = kernels.read(path.name)
        for loop in re.finditer(r"^( +)FOR_ROWS\(.*\n(\1 .*\n|#.*\n)*", text, re.MULTILINE):
            first = text.count("\n", 0, loop.start()) + 1
            places |= {(path.name, first + n) for n in range(loop[0].count("\n"))}
    return places


def float64_in_row_loops(kernel: str, number_t: str = "f32") -> int:
    """All branches count. So does all of a kernel that walks rows in a loop of its own kind."""
    instructions = sass.disassembled(_code_of(kernel, number_t), ARCHITECTURE)[kernel]
    lines = _row_loop_lines()
    by_row = [one for one in instructions if lines.intersection(one.places)]
    if not by_row and kernel in plain_tree(FEWER_ROWS) and bytes_a_row(kernel) >= 1:
        by_row = instructions
    return sum(one.is_float64 for one in by_row)


def float64_operations_a_row(tree: dict[str, Counter]) -> int:
    """As if each layer of each launch visited every row."""
    by_kernel = {name: counts["layers"] for name, counts in tree.items() if name != "all"}
    return sum(layers * float64_in_row_loops(name) for name, layers in by_kernel.items())


def histogram_loop_instructions() -> int:
    """Of the longest loop that adds entries, for 32 shared atomics."""
    instructions = sass.disassembled(kernels.source("histogram"), ARCHITECTURE)["build_histograms"]
    lengths = []
    for loop in sass.innermost_loops(instructions):
        if atomics := sum(one.operation.startswith("ATOMS") for one in loop):
            lengths.append(round(32 * len(loop) / atomics))
    return max(lengths)


def leaf_wise_budget() -> dict[str, float]:
    """Of a tree of 255 leaves. Few bins keep the emulator quick, and change no cost of a row."""
    fewer, more = (
        one_tree(uniform(n_rows), max_bin=4, **LEAF_WISE) for n_rows in (FEWER_ROWS, MORE_ROWS)
    )
    sectors = [tree["all"]["sectors"] + tree["all"]["atomic_sectors"] for tree in (fewer, more)]
    return {
        "bytes_a_row_255_leaves": round(32 * (sectors[1] - sectors[0]) / (MORE_ROWS - FEWER_ROWS)),
        "graph_launches_a_tree_255_leaves": more["all"]["graph_launches"],
        "allocations_a_tree_255_leaves": more["all"]["allocations"],
        "waits_a_tree_255_leaves": more["all"]["waits"],
    }


def budget(fit_rows: int) -> dict[str, float]:
    tree = plain_tree(FEWER_ROWS)
    registers = sass.registers(kernels.source("buckets"), ARCHITECTURE)
    figures = {
        "histogram_loop_instructions": histogram_loop_instructions(),
        "float64_operations_a_row": float64_operations_a_row(tree),
        "launches_a_tree": tree["all"]["launches"],
        "bytes_a_row": round(bytes_a_row(), 1),
        "graph_launches_a_tree": tree["all"]["graph_launches"],
        "allocations_a_tree": tree["all"]["allocations"],
        "waits_a_tree": tree["all"]["waits"],
        "histogram_atomics_a_row": round(growth_a_row("build_histograms", "shared_atomics"), 1),
        "histogram_bank_conflicts": tree["build_histograms"]["bank_conflicts"],
        "scatter_bank_conflicts_a_row": round(growth_a_row("scatter_staged", "bank_conflicts"), 2),
        "scatter_registers": registers["scatter_staged"],
        "float64_instructions_an_evaluation_row": float64_in_row_loops("pointwise", "f64"),
    }
    for name, (n_classes, changes) in VARIANTS.items():
        tree = one_tree(uniform(_FEW_ROWS), n_classes, count_traffic=False, max_bin=8, **changes)
        figures[f"float64_operations_a_row_{name}"] = float64_operations_a_row(tree)
        figures[f"launches_a_tree_{name}"] = tree["all"]["launches"]
    return figures | leaf_wise_budget() | fit_budget.budget() | call_budget.budget(fit_rows)


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=report.RESULTS / "gpu-budget.json")
    parser.add_argument(
        "--fit-rows", type=int, default=call_budget.N_ROWS, help="of the table like adult"
    )
    options = parser.parse_args(arguments)
    figures, output = budget(options.fit_rows), options.output
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(json.dumps(figures, indent=1) + "\n")
    print(report.table(["count", "value"], figures.items()))


if __name__ == "__main__":
    main()
