"""The inputs of a wide table that are mostly 0. Only their other values are binned and kept.

Values alone decide which those are, so a sparse matrix and its dense copy give one dataset.
"""

import numpy as np

from gpuboost.backends.protocol import Backend
from gpuboost.cluster.shard import Shard
from gpuboost.dataset.binning import SAMPLE_ROWS, Binning, borders_among
from gpuboost.runtime.cards import to_host
from gpuboost.tables.bins import PADDED
from gpuboost.tables.fields import CONSTANT, RARE
from gpuboost.tables.schema import Schema
from gpuboost.tables.sources import Source
from gpuboost.tables.sparse import CSR, as_csr, build_csr, empty_csr, is_sparse, stacked

LEAST_INPUTS = 100  # fewer are binned as others are
_MOST_FILLED = 0.1  # of the first rows
_FIRST_ROWS = 2_000
_SAMPLE_ENTRIES = 4_000_000
# Each bin is scored in each node, so in a very wide table it must stand for more entries.
_INPUTS_AN_ENTRY, _MOST_ENTRIES_A_BIN = 128, 32
_VERY_WIDE, _LEAST_ENTRIES = 2_000, 5
_BELOW_ZERO = -1e-300
_CHUNK = 1 << 18


def find_sparse_inputs(
    source: Source, schema: Schema, kept: np.ndarray | None, shard: Shard
) -> np.ndarray:
    """Return the numeric inputs that are mostly 0 in the first rows; none unless many are."""
    is_plain = np.array(
        [schema.fields[c].kinds == ("number",) for c in schema.number_columns], bool
    )
    if is_plain.sum() < LEAST_INPUTS:
        return np.zeros(0, np.int32)
    rows = np.arange(shard.within(_FIRST_ROWS))
    rows = rows if kept is None else np.flatnonzero(kept)[rows]
    counts = np.zeros(len(is_plain), np.int64)
    batches = schema.number_batches(source)
    while len(rows):
        batch = next(batches)
        inside = rows < batch.shape[0]
        if inside.any():
            first = batch[: rows[inside][-1] + 1]
            first = first if is_sparse(first) else to_host(first)
            counts += (first[rows[inside]] != 0).sum(axis=0)
        rows = rows[~inside] - batch.shape[0]
    shard.workers.sum(counts)
    found = np.flatnonzero(is_plain & (counts <= _MOST_FILLED * min(shard.total, _FIRST_ROWS)))
    if len(found) < LEAST_INPUTS:
        return np.zeros(0, np.int32)
    return found.astype(np.int32)


def read_entries(source: Source, schema: Schema, inputs: np.ndarray) -> CSR:
    """Return a (rows, inputs) CSR matrix of the values that are not 0."""
    pieces = []
    for batch in schema.number_batches(source):
        piece = as_csr((batch if is_sparse(batch) else to_host(batch))[:, inputs])  # a copy
        piece.eliminate_zeros()
        pieces.append(piece)
    return stacked(pieces or [empty_csr(source.n_rows, len(inputs), np.float32)])


def find_sparse_binning(
    values: CSR,
    inputs: np.ndarray,
    schema: Schema,
    shard: Shard,
    backend: Backend,
    max_bin: int,
) -> Binning:
    """Find the borders from the training rows' `read_entries`. Zero has a bin to itself."""
    tests = values.data < 0, values.data > 0, np.isnan(values.data)
    counts = np.stack([np.bincount(values.indices[one], minlength=len(inputs)) for one in tests])
    shard.workers.sum(counts)
    has_negative, has_positive, has_missing = counts > 0
    n_rows = min(SAMPLE_ROWS, _SAMPLE_ENTRIES * shard.total // max(1, int(counts.sum())))
    sample = stacked(shard.workers.gather(values[shard.sample(0, max(1, n_rows))])).tocsc()
    inner = _inner_borders(sample, backend, max_bin - 2)
    n_entries = counts.sum(axis=0)
    least = _LEAST_ENTRIES if len(inputs) >= _VERY_WIDE else 1
    varying = np.flatnonzero(n_entries >= least)
    borders = []
    for number in varying.tolist():
        its_borders = set()
        if has_negative[number]:
            its_borders.add(_BELOW_ZERO)
        if has_positive[number]:
            its_borders.add(0.0)
        its_borders.update(inner.get(number, []))
        borders.append(np.array(sorted(its_borders)[: max_bin - 1]))
    columns = np.array(schema.number_columns)[inputs]
    unused = dict.fromkeys(columns[n_entries < least].tolist(), RARE if least > 1 else CONSTANT)
    return Binning(inputs[varying], borders, has_missing[varying], unused)


def _inner_borders(by_input: CSR, backend: Backend, max_bin: int) -> dict[int, list[float]]:
    """Return each input's borders among its sampled entries, from a CSC matrix.

    Inputs with about as many entries are padded to one length, so that one call serves them all.
    """
    found = {}
    counts = np.diff(by_input.indptr)
    least = min(_MOST_ENTRIES_A_BIN, max(1, len(counts) // _INPUTS_AN_ENTRY))
    for power in range(1, int(counts.max()).bit_length() + 1):
        size = 1 << power
        n_bins = min(max_bin, size // least)
        if n_bins <= 1:
            continue
        alike = np.flatnonzero((counts > size // 2) & (counts <= size))
        step = max(1, _CHUNK // max(size, PADDED))
        for begin in range(0, len(alike), step):
            some = alike[begin : begin + step]
            places = np.arange(size)[:, None]
            entries = by_input.data.take(by_input.indptr[some] + places, mode="clip")
            entries = np.where(places < counts[some], entries.astype(np.float64), np.nan)
            all_borders = borders_among(backend, entries, n_bins)
            for number, borders in zip(some.tolist(), all_borders, strict=True):
                found[number] = borders.tolist()
    return found


def binned(values: CSR, inputs: np.ndarray, binning: Binning) -> CSR:
    """Return a (rows, the binning's inputs) CSR matrix of bins, from the values of all `inputs`."""
    if len(binning.inputs) < len(inputs):
        values = values[:, np.searchsorted(inputs, binning.inputs)]
    sizes = np.array([len(one) + 1 for one in binning.borders], np.int64)
    flat = np.concatenate([[], *(end for one in binning.borders for end in (one, [np.inf]))])
    ends = np.cumsum(sizes)
    bins = np.empty(values.nnz, np.uint8)
    for begin in range(0, values.nnz, _CHUNK):
        chunk = slice(begin, begin + _CHUNK)
        some, features = values.data[chunk], values.indices[chunk]
        last = ends[features] - 1
        at = start = last + 1 - sizes[features]
        for power in reversed(range(int(sizes.max()).bit_length())):  # all searches at once
            at = at + ((flat[np.minimum(at + (1 << power) - 1, last)] < some) << power)
        bins[chunk] = at - start + (some == some)
    return build_csr(bins, values.indices, values.indptr, len(sizes))
