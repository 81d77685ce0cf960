"""A column's levels and every row's code, in one reading, by Arrow's dictionaries."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cluster.workers import Workers
from gpuboost.data.columns import levels
from gpuboost.data.schema import matrix_columns
from gpuboost.data.sources import Source


class Dictionary(NamedTuple):
    texts: pa.Array  # of the kept rows of all workers, in order, with a missing level first
    counts: np.ndarray  # of those rows
    codes: np.ndarray  # int32, for each of this worker's rows; -1 if no kept row has its level


def read_dictionary(
    source: Source, column: int, kept: np.ndarray | None, workers: Workers
) -> Dictionary:
    """Only the rows that `kept` marks count, so that rows of weight 0 leave no trace."""
    texts, places = _read(source, column)
    counts = np.bincount(places if kept is None else places[kept], minlength=len(texts))
    by_worker = workers.gather((texts, counts))
    all_texts, to_merged = _merged([theirs for theirs, _ in by_worker])
    all_counts = np.zeros(len(all_texts), np.int64)
    for merged_places, (_, their_counts) in zip(to_merged, by_worker, strict=True):
        all_counts[merged_places] += their_counts
    order = pc.array_sort_indices(all_texts, null_placement="at_start").to_numpy()
    order = order[all_counts[order] > 0]
    code_of = np.full(len(all_texts), -1, np.int32)
    code_of[order] = np.arange(len(order))
    return Dictionary(
        all_texts.take(order), all_counts[order], code_of[to_merged[workers.rank]][places]
    )


def _read(source: Source, column: int) -> tuple[pa.Array, np.ndarray]:
    """This worker's distinct levels, and each row's place among them."""
    pieces = [
        levels((piece if isinstance(piece, list) else matrix_columns(piece))[0])
        for piece in source.slices([column])
    ]
    texts, to_merged = _merged([texts for texts, _ in pieces])
    places = [table[piece] for table, (_, piece) in zip(to_merged, pieces, strict=True)]
    return texts, np.concatenate([np.zeros(0, np.int32), *places])


def _merged(lists: list[pa.Array]) -> tuple[pa.Array, list[np.ndarray]]:
    """The union of lists of distinct texts, and where the entries of each list are in it."""
    if len(lists) == 1:
        return lists[0], [np.arange(len(lists[0]), dtype=np.int32)]
    joined = pa.concat_arrays([pa.array([], pa.large_string()), *lists])
    encoded = pc.dictionary_encode(joined, null_encoding="encode")
    ends = np.cumsum([len(texts) for texts in lists], dtype=np.int64)
    return encoded.dictionary, np.split(encoded.indices.to_numpy(), ends)[:-1]
