"""Bins a model's features on the CPU. The twin of `run_steps` in `kernels/predict.cu`."""

import numpy as np

from gpuboost.model.prediction.block_tables import Masks, Rotations
from gpuboost.model.program import FeatureTables, Operation
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.bytewise import bin_sums
from gpuboost.runtime.machine.intrinsics import count_ones, use_widest_vectors
from gpuboost.tables.bins import SCRATCH, find_bins

_u = np.uint64  # an unsigned index spares Numba's test for a negative one


def float32_borders(borders: np.ndarray) -> np.ndarray:
    """Return borders rounded down to float32, so that the same float32 values lie above them."""
    with np.errstate(over="ignore"):
        near = borders.astype(np.float32)
    return np.where(near > borders, np.nextafter(near, np.float32(-np.inf)), near)


@jit
def run_steps(
    tables: FeatureTables,
    rotations: Rotations,
    masks: Masks,
    borders: np.ndarray,
    numbers: np.ndarray,
    codes: np.ndarray,
    begin: int,
    end: int,
    blocks: np.ndarray,
) -> None:
    """Fill `blocks`, of shape (blocks, slots, rows a block), with the bins of a range of rows.

    `numbers` is (rows, inputs) and starts at row `begin`, while `codes` is (inputs, all rows).
    `borders` is `tables.reals` in the type of `numbers`. The slots of projections must be filled
    already.
    """
    use_widest_vectors()
    steps, reals, sizes, table_bins = tables.steps, tables.reals, tables.sizes, tables.bins
    ranges, known_codes = tables.ranges, tables.codes
    starts, cuts, axes, whole_coordinates = rotations
    width = blocks.shape[2]
    entries = np.empty((tables.n_tables, width), np.uint32)
    factor, counts = np.empty(width, np.uint32), np.empty(width, np.uint32)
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
                    code = np.uint32(codes[_u(a), _u(first + r)])  # an unseen level's is huge
                    entries[out, r] = min(code, np.uint32(sizes[out]))
            elif operation == Operation.LOOKUP:
                for r in range(n):
                    bins[out, r] = table_bins[_u(b) + entries[_u(a), r]]
            elif operation != Operation.PROJECTION:
                if operation == Operation.BY_ENTRY:
                    for r in range(n):
                        factor[r] = entries[_u(b), r]
                else:
                    lowest = np.uint8(operation == Operation.BY_KNOWN_BIN)
                    for r in range(n):
                        factor[r] = max(lowest, bins[_u(b), r])
                if width == 1:
                    at = c + entries[_u(a), 0]
                    entries[out, 0] = _entry(ranges, at, known_codes, d, factor[0], sizes[out])
                elif masks.widths[out]:
                    _find_by_masks(masks, out, _u(a), sizes[out], factor, entries, n)
                else:
                    _search(tables, s, factor, entries, counts, n)


@inline
def _entry(ranges: np.ndarray, at: int, codes: np.ndarray, start: int, code: int, size: int) -> int:
    """Return one row's entry in a combination, by a binary search of the range at `at`."""
    entry = np.int64(ranges[_u(at)])
    count = ranges[_u(at + 1)] - entry
    while count > 1:
        half = count >> 1
        entry += half * (codes[_u(start + entry + half)] <= code)
        count -= half
    return int(entry) if count == 1 and codes[_u(start + entry)] == code else size


@inline
def _find_by_masks(
    masks: Masks,
    table: np.uint64,
    parent: np.uint64,
    size: int,
    factor: np.ndarray,
    entries: np.ndarray,
    n: int,
) -> None:
    """Fill a combination's row of `entries`, from its parent's row and the `factor`'s codes."""
    start, width, words = _u(masks.starts[table]), _u(masks.widths[table]), masks.masks
    for r in range(n):
        word = words[start + entries[parent, r] * width + (_u(factor[r]) >> _u(5))]
        up_to_code = np.uint32(word << (31 - (factor[r] & 31)))  # the code's mark is the top bit
        entry = (word >> 32) + count_ones(up_to_code) - 1
        entries[table, r] = entry if up_to_code >> 31 else size


@inline
def _search(
    tables: FeatureTables,
    step: int,
    factor: np.ndarray,
    entries: np.ndarray,
    counts: np.ndarray,
    n: int,
) -> None:
    """Do what `_find_by_masks` does by binary search.

    All rows search in step, so that their loads overlap.
    """
    steps, ranges, codes = tables.steps, tables.ranges, tables.codes
    table, parent = _u(steps[step, 1]), _u(steps[step, 2])
    first_range, first_code = _u(steps[step, 4]), _u(steps[step, 5])
    size, longest = np.uint32(tables.sizes[table]), 0
    for r in range(n):
        at = first_range + entries[parent, r]
        counts[r] = ranges[at + _u(1)] - ranges[at]
        entries[table, r] = ranges[at] if counts[r] else 0  # which can be read
        longest = max(longest, int(counts[r]))
    while longest > 1:
        for r in range(n):
            half = counts[r] >> 1
            is_past = codes[first_code + _u(entries[table, r] + half)] <= factor[r]
            entries[table, r] += half * is_past
            counts[r] -= half
        longest -= longest >> 1
    for r in range(n):
        entry = entries[table, r]
        is_known = size > 0 and (counts[r] > 0) & (codes[first_code + entry] == factor[r])
        entries[table, r] = entry if is_known else size
