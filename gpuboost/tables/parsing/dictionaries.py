"""Finds a column's levels and every row's code in one pass, by Arrow's dictionary encoding."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cluster.workers import Workers
from gpuboost.tables.columns import distinct, indexed_levels
from gpuboost.tables.encoding import matrix_columns
from gpuboost.tables.fields import OTHER
from gpuboost.tables.parsing import bulk, spellings
from gpuboost.tables.sources import Source

FEW_LEVELS = 16  # trees can try each of so few values on its own
_ID_REPEATS = 0.02  # the fraction of an id column's rows that may repeat another


class Dictionary(NamedTuple):
    """A column's distinct texts, how often each occurs, and which of them each row holds."""

    texts: pa.Array  # of the kept rows of all workers, in order, with a missing level first
    counts: np.ndarray  # of those rows
    codes: np.ndarray  # int32, for each of this worker's rows; -1 if no kept row has its level

    @property
    def is_of_ids(self) -> bool:
        """Whether the column's texts hardly repeat, as ids do."""
        return are_ids(self.counts[self.texts.null_count :])


def are_ids(counts: np.ndarray) -> bool:
    """Tell from each level's number of rows whether there are many, which hardly repeat."""
    n_repeats = counts.sum() - len(counts)
    return len(counts) > FEW_LEVELS and n_repeats <= max(1, _ID_REPEATS * counts.sum())


def read_dictionary(
    source: Source, column: int, kept: np.ndarray | None, workers: Workers
) -> Dictionary:
    """Return the dictionary of one column, with the same codes on every worker.

    Only the rows that `kept` marks count, so that rows of weight 0 leave no trace.
    """
    pieces = [
        indexed_levels((piece if isinstance(piece, list) else matrix_columns(piece))[0])
        for piece in source.slices([column])
    ]
    texts, to_own = _merged([texts for texts, _, _ in pieces])
    # The small tables are composed, so that the rows are only counted once and looked up once.
    tables = [merged[places] for merged, (_, places, _) in zip(to_own, pieces, strict=True)]
    spans = pairwise(accumulate((len(rows) for _, _, rows in pieces), initial=0))
    by_piece = [
        (table, piece[2], slice(*span))
        for table, piece, span in zip(tables, pieces, spans, strict=True)
    ]
    counts = np.zeros(len(texts), np.int64)
    for table, rows, span in by_piece:
        counted = rows if kept is None else rows[kept[span]]
        np.add.at(counts, table, np.bincount(counted, minlength=len(table)))
    by_worker = workers.gather((texts, counts))
    all_texts, to_merged = _merged([theirs for theirs, _ in by_worker])
    all_counts = np.zeros(len(all_texts), np.int64)
    for merged_places, (_, their_counts) in zip(to_merged, by_worker, strict=True):
        all_counts[merged_places] += their_counts
    ordered = _in_order(all_texts, all_counts, to_merged[workers.rank], np.arange(len(texts)))
    codes = np.empty(source.n_rows, np.int32)
    for table, rows, span in by_piece:
        ordered.codes[table].take(rows, out=codes[span], mode="clip")  # which needs no buffer
    return ordered._replace(codes=codes)


def tidied(dictionary: Dictionary, missing_words: tuple[str, ...]) -> Dictionary:
    """Return the dictionary with texts that look the same merged, and all missing words too."""
    texts = dictionary.texts
    untidy = bulk.are_untidy(texts, missing_words)
    if not untidy.true_count:
        return dictionary
    tidy = [
        None if spellings.is_missing(text, missing_words) else spellings.cleaned(text)
        for text in texts.filter(untidy).to_pylist()
    ]
    return _renamed(dictionary, pc.replace_with_mask(texts, untidy, pa.array(tidy, texts.type)))


def pooled(dictionary: Dictionary, keeps_level: np.ndarray) -> Dictionary:
    """Return the dictionary with the one level `OTHER` for all texts that are not marked."""
    texts = dictionary.texts
    keeps_level = pc.or_(keeps_level, texts.is_null())
    return _renamed(dictionary, pc.if_else(keeps_level, texts, pa.scalar(OTHER, texts.type)))


def _renamed(dictionary: Dictionary, new_texts: pa.Array) -> Dictionary:
    texts, places = distinct(new_texts)
    counts = np.bincount(places, dictionary.counts).astype(np.int64)
    return _in_order(texts, counts, places, dictionary.codes)


def _in_order(
    texts: pa.Array, counts: np.ndarray, places: np.ndarray, rows: np.ndarray
) -> Dictionary:
    """Return a dictionary of the texts that occur, sorted.

    A row's text is `texts[places[rows]]`, unless its entry in `rows` is -1.
    """
    order = pc.array_sort_indices(texts, null_placement="at_start").to_numpy()
    order = order[counts[order] > 0]
    code_of = np.full(len(texts), -1, np.int32)
    code_of[order] = np.arange(len(order))
    codes = np.append(code_of[places], np.int32(-1))[rows]
    return Dictionary(texts.take(order), counts[order], codes)


def _merged(lists: list[pa.Array]) -> tuple[pa.Array, list[np.ndarray]]:
    """Return the union of lists of distinct texts, and where each list's entries are in it."""
    if len(lists) == 1:
        return lists[0], [np.arange(len(lists[0]), dtype=np.int32)]
    joined = pa.concat_arrays([pa.array([], pa.large_string()), *lists])
    encoded = pc.dictionary_encode(joined, null_encoding="encode")
    ends = np.cumsum([len(texts) for texts in lists], dtype=np.int64)
    return encoded.dictionary, np.split(encoded.indices.to_numpy(), ends)[:-1]
