"""Recognising free text and vectors, and learning from a sample how to read them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from gpuboost.cluster.shard import Shard
from gpuboost.cluster.workers import Workers
from gpuboost.tables import sources
from gpuboost.tables.columns import Column
from gpuboost.tables.encoding import matrix_columns
from gpuboost.tables.fields import EMPTY, IDS, Field
from gpuboost.tables.parsing.guessing import FEW_LEVELS
from gpuboost.tables.reader import Reader
from gpuboost.tables.sources import Source
from gpuboost.tables.wide import tokens, vectors

_FIRST_CELLS = 200
_TEXT_ROWS, _VECTOR_ROWS = 30_000, 2_000
# Text is free if it has a few words and is mostly different, or many words and many levels.
_FEW_WORDS, _MANY_WORDS, _MANY_LEVELS = 3, 8, 255


class Sampler:
    """Only the rows that `kept` marks count. All workers must call a method together."""

    def __init__(self, source: Source, kept: np.ndarray | None, workers: Workers) -> None:
        self.source, self.kept, self.workers = source, kept, workers
        self.reader = Reader(source)

    def recognised(self, column: int, field: Field) -> Field | None:
        """For a column of text: the field, if it holds free text or spells vectors."""
        first = self._first(column, field)
        with suppress(ValueError):
            spelled = [vectors.parts_of(text) for text in first]
            lengths = {len(parts) for parts in spelled if parts is not None}
            is_varied = len(set(first)) > max(FEW_LEVELS, len(first) // 2)
            if is_varied and any("." in text for text in first) and min(lengths, default=0) > 1:
                return self.vector(column, field)
        n_words = sum(map(tokens.count_prose, first)) / max(1, len(first))
        if n_words < _FEW_WORDS:
            return None
        texts = self._texts(column, field)
        n_levels = len(set(texts))
        mostly_different = n_levels > FEW_LEVELS and 2 * n_levels >= len(texts)
        if mostly_different or (n_words >= _MANY_WORDS and n_levels > _MANY_LEVELS):
            return _of_texts(field, texts)
        return None

    def text(self, column: int, field: Field) -> Field:
        return _of_texts(field, self._texts(column, field))

    def vector(self, column: int, field: Field) -> Field:
        """The commonest length is the column's. Reading it will name a row of another."""
        sample = []
        for cell in self._sample(column, _VECTOR_ROWS):
            with suppress(TypeError, ValueError):
                if (parts := vectors.parts_of(cell)) is not None and len(parts):
                    sample.append(parts)
        if not sample:
            return replace(field, kind="number", unused=EMPTY)
        width = np.bincount([len(parts) for parts in sample]).argmax()
        scales = vectors.scales_of(np.array([parts for parts in sample if len(parts) == width]))
        return replace(field, kind="vector", scales=scales)

    def _texts(self, column: int, field: Field) -> list[str]:
        return list(filter(None, self.reader.texts(field, self._sample(column, _TEXT_ROWS))))

    def _pieces(self, column: int, n_rows: int) -> Iterator[tuple[np.ndarray, Column]]:
        """Slices of the column, each with its kept rows."""
        first = 0
        for piece in self.source.slices([column], max(1, sources.BATCH_CELLS // n_rows)):
            (cells,) = piece if isinstance(piece, list) else matrix_columns(piece)
            rows = np.arange(len(cells))
            if self.kept is not None:
                rows = rows[self.kept[first : first + len(cells)]]
            yield rows, cells
            first += len(cells)

    def _first(self, column: int, field: Field) -> list[str]:
        """Texts that are not missing."""
        pieces = self._pieces(column, _FIRST_CELLS)
        texts = (
            text for rows, cells in pieces for text in self.reader.texts(field, _taken(cells, rows))
        )
        own = list(islice(filter(None, texts), _FIRST_CELLS))
        return [text for theirs in self.workers.gather(own) for text in theirs][:_FIRST_CELLS]

    def _sample(self, column: int, size: int) -> list:
        n_kept = self.source.n_rows if self.kept is None else int(self.kept.sum())
        wanted = Shard.of(self.workers, n_kept).sample(0, size)
        own = []
        for rows, cells in self._pieces(column, _TEXT_ROWS):
            own += _taken(cells, rows[wanted[(wanted >= 0) & (wanted < len(rows))]])
            wanted = wanted - len(rows)
        return [cell for theirs in self.workers.gather(own) for cell in theirs]


def _of_texts(field: Field, texts: list[str]) -> Field:
    levels = tokens.common_tokens(texts)
    if not levels:
        return replace(field, kind="text", unused=IDS if texts else EMPTY)
    return replace(field, kind="text", levels=levels)


def _taken(cells: Column, rows: np.ndarray) -> list:
    return [cells[row] for row in rows] if isinstance(cells, list) else cells.take(rows).to_pylist()
