"""Learns a text column's vocabulary, and a vector column's scales, from a sample of rows."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cluster.shard import Shard
from gpuboost.cluster.workers import Workers
from gpuboost.runtime.hashing import spread_sample
from gpuboost.tables import sources, vectors
from gpuboost.tables.columns import Column
from gpuboost.tables.encoding import matrix_columns
from gpuboost.tables.fields import EMPTY, IDS, Field
from gpuboost.tables.parsing.dictionaries import FEW_LEVELS, are_ids
from gpuboost.tables.parsing.guessing import likely_forms
from gpuboost.tables.reader import Reader
from gpuboost.tables.sources import Source
from gpuboost.tables.tokens import LEAST_TEXTS, SEVERAL_WORDS, Vocabulary, learn_vocabulary

_FIRST_CELLS = 200
_TEXT_ROWS, _VECTOR_ROWS = 30_000, 2_000


class Sampler:
    """Makes the fields of text and vector columns from a sample of all workers' rows.

    Only the rows that `kept` marks count. All workers must call each method together.
    """

    def __init__(self, source: Source, kept: np.ndarray | None, workers: Workers) -> None:
        self.source, self.kept, self.workers = source, kept, workers
        self.reader = Reader(source)

    def recognised(self, column: int, field: Field) -> Field | None:
        """Return the field of a text column that spells vectors, or whose texts hardly repeat.

        Such a column has no levels, so a sample spares collecting all of its different texts.
        """
        first = self._first(column, field)
        with suppress(ValueError):
            spelled = [vectors.components_of(text) for text in first]
            lengths = {len(components) for components in spelled if components is not None}
            is_varied = len(set(first)) > max(FEW_LEVELS, len(first) // 2)
            if is_varied and any("." in text for text in first) and min(lengths, default=0) > 1:
                return self.vector(column, field)
        has_words = 2 * sum(bool(re.search(SEVERAL_WORDS, text)) for text in first) > len(first)
        if has_words and _hardly_repeat(first) and not likely_forms([first], self.source.declared):
            texts = self._texts(column, field)
            if _hardly_repeat(texts):
                return _of_texts(field, texts)
        return None

    def text(self, column: int, field: Field) -> Field:
        """Return the field of a column of free text, with its vocabulary."""
        return _of_texts(field, self._texts(column, field))

    def vocabulary_of_levels(self, levels: pa.Array, field: Field) -> Vocabulary:
        """Return the vocabulary of a column's distinct texts.

        It is empty unless they share words.
        """
        if len(levels) <= FEW_LEVELS:
            return Vocabulary()
        sample = levels.take(spread_sample(0, len(levels), _TEXT_ROWS))
        if pc.match_substring_regex(sample, SEVERAL_WORDS).true_count < LEAST_TEXTS:
            return Vocabulary()
        return learn_vocabulary(self._present(field, sample.to_pylist()))

    def _present(self, field: Field, cells: list) -> list[str]:
        texts, places = self.reader.texts(field, cells)
        return list(filter(None, (texts[place] for place in places.tolist())))

    def vector(self, column: int, field: Field) -> Field:
        """Return the field of a column of vectors, whose length is the commonest in the sample.

        A row of another length is refused later, when the column is read.
        """
        sample = []
        for cell in self._sample(column, _VECTOR_ROWS):
            with suppress(TypeError, ValueError):
                if (components := vectors.components_of(cell)) is not None and len(components):
                    sample.append(components)
        if not sample:
            return replace(field, kind="number", unused=EMPTY)
        width = np.bincount([len(components) for components in sample]).argmax()
        scales = vectors.scales_of(np.array([one for one in sample if len(one) == width]))
        return replace(field, kind="vector", scales=scales)

    def _texts(self, column: int, field: Field) -> list[str]:
        return self._present(field, self._sample(column, _TEXT_ROWS))

    def _pieces(self, column: int, n_rows: int) -> Iterator[tuple[np.ndarray, Column]]:
        """Yield slices of a column, each after the numbers of its kept rows."""
        first = 0
        for piece in self.source.slices([column], max(1, sources.BATCH_CELLS // n_rows)):
            (cells,) = piece if isinstance(piece, list) else matrix_columns(piece)
            rows = np.arange(len(cells))
            if self.kept is not None:
                rows = rows[self.kept[first : first + len(cells)]]
            yield rows, cells
            first += len(cells)

    def _first(self, column: int, field: Field) -> list[str]:
        """Return the first texts of a column that are not missing."""
        pieces = self._pieces(column, _FIRST_CELLS)
        texts = (
            text for rows, cells in pieces for text in self._present(field, _taken(cells, rows))
        )
        own = list(islice(texts, _FIRST_CELLS))
        return [text for theirs in self.workers.gather(own) for text in theirs][:_FIRST_CELLS]

    def _sample(self, column: int, size: int) -> list:
        n_kept = self.source.n_rows if self.kept is None else int(self.kept.sum())
        wanted = Shard.of(self.workers, n_kept).sample(0, size)
        own = []
        for rows, cells in self._pieces(column, _TEXT_ROWS):
            own += _taken(cells, rows[wanted[(wanted >= 0) & (wanted < len(rows))]])
            wanted = wanted - len(rows)
        return [cell for theirs in self.workers.gather(own) for cell in theirs]


def _hardly_repeat(texts: list[str]) -> bool:
    return are_ids(np.array(list(Counter(texts).values())))


def _of_texts(field: Field, texts: list[str]) -> Field:
    vocabulary = learn_vocabulary(texts)
    field = replace(field, kind="text", vocabularies=(vocabulary,))
    return field if vocabulary.tokens else replace(field, unused=IDS if texts else EMPTY)


def _taken(cells: Column, rows: np.ndarray) -> list:
    return [cells[row] for row in rows] if isinstance(cells, list) else cells.take(rows).to_pylist()
