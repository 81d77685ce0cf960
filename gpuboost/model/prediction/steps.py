"""From rows to the bins of a model's features, on the CPU. The twin of `run_steps` in
`kernels/predict.cu`."""

import numpy as np

from gpuboost.model.prediction.shortcuts import Shortcuts
from gpuboost.model.program import FeatureTables, Operation
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.bytewise import bin_sums
from gpuboost.runtime.machine.intrinsics import use_widest_vectors
from gpuboost.tables.bins import SCRATCH, find_bins

_u = np.uint64  # an unsigned index spares Numba's test for a negative one


def single_borders(borders: np.ndarray) -> np.ndarray:
    """As float32, rounded down, so that the same float32 values lie above them."""
    with np.errstate(over="ignore"):
        near = borders.astype(np.float32)
    return np.where(near > borders, np.nextafter(near, np.float32(-np.inf)), near)


@jit
def run_steps(
    tables: FeatureTables,
    shortcuts: Shortcuts,
    borders: np.ndarray,
    numbers: np.ndarray,
    codes: np.ndarray,
    begin: int,
    end: int,
    blocks: np.ndarray,
) -> None:
    """`borders` are the tables' reals, in the type of the `numbers`, which start at `begin`.

    The slots of projections must be filled already.
    """
    use_widest_vectors()
    steps, reals, ranges, known_codes, table_bins, _, _, n_tables = tables
    starts, cuts, axes, whole_coordinates = shortcuts
    width = blocks.shape[2]
    entries = np.empty((n_tables, width), np.int32)
    inputs = np.empty(width + SCRATCH, numbers.dtype)
    values = np.empty(width + SCRATCH)
    coordinates = np.zeros((len(whole_coordinates), width), np.int16)
    filled_for = np.empty(len(coordinates), np.int64)  # the block that each axis holds
    filled_for[:] = -1
    for block in range(len(blocks)):
        bins = blocks[block]
        first = begin + block * width
        n = min(width, end - first)
        for s in range(len(steps)):
            operation, out = steps[s, 0], _u(steps[s, 1])
            a, b, c, d = steps[s, 2], steps[s, 3], steps[s, 4], steps[s, 5]
            if operation == Operation.NUMERIC:
                for r in range(n):
                    inputs[r] = numbers[_u(first - begin + r), _u(a)]
                find_bins(borders, b, inputs, n, bins, steps[s, 1] * width)
            elif operation == Operation.ROTATED and width > 1 and starts[out] < starts[out + _u(1)]:
                for side in range(2):
                    axis = _u(axes[out, side])
                    source = _u(b if side else a)
                    if filled_for[axis] != block:
                        for r in range(n):
                            coordinates[axis, r] = whole_coordinates[axis, bins[source, r]]
                    filled_for[axis] = block
                one, other = axes[out, 0] * width, axes[out, 1] * width
                at = steps[s, 1] * width
                start = starts[out]
                count = starts[out + _u(1)] - start
                for r in range(0, n, 64):
                    bin_sums(bins, at + r, coordinates, one + r, other + r, cuts, 2 * start, count)
            elif operation == Operation.ROTATED:
                for r in range(n):
                    values[r] = reals[_u(d), bins[_u(a), r]] + reals[_u(d + 1), bins[_u(b), r]]
                find_bins(reals, c, values, n, bins, steps[s, 1] * width)
            elif operation == Operation.CATEGORY:
                for r in range(n):
                    code = codes[_u(a), _u(first + r)]
                    entries[out, r] = code if code < b else -1
            elif operation == Operation.LOOKUP:
                for r in range(n):
                    entry = entries[_u(a), r]
                    bins[out, r] = table_bins[_u(b + (c if entry < 0 else entry))]
            elif operation != Operation.PROJECTION:
                by_entry = operation == Operation.BY_ENTRY
                lowest = int(operation == Operation.BY_KNOWN_BIN)
                for r in range(n):
                    code = entries[b, r] if by_entry else max(lowest, int(np.int32(bins[b, r])))
                    entries[out, r] = _entry(ranges, c, known_codes, d, entries[a, r], code)


@inline
def _entry(
    ranges: np.ndarray, at: int, codes: np.ndarray, start: int, parent: int, code: int
) -> int:
    if parent < 0:
        return -1
    entry = np.int64(ranges[_u(at + parent)])
    count = ranges[_u(at + parent + 1)] - entry
    while count > 1:
        half = count >> 1
        entry += half * (codes[_u(start + entry + half)] <= code)
        count -= half
    return int(entry) if count == 1 and codes[_u(start + entry)] == code else -1
