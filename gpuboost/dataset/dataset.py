"""The binned table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuboost.backends.layout import aligned
from gpuboost.backends.protocol import Backend
from gpuboost.data.schema import Schema
from gpuboost.dataset.binning import Binning
from gpuboost.dataset.examples import Examples
from gpuboost.runtime.declarations import Array


@dataclass(frozen=True, eq=False)
class Dataset:
    """One worker's training rows in the stored order, followed by those of each evaluation set."""

    backend: Backend
    schema: Schema
    binning: Binning
    bins: Array  # (numeric features, stride) uint8
    codes: Array  # (categorical inputs, stride) int32. Unseen levels share one after the last
    train: Examples
    evals: tuple[Examples, ...]
    permuted: bool  # whether the stored order is random
    digest: str | None = None  # of every value that it was built from, if that was asked for

    @property
    def sets(self) -> tuple[Examples, ...]:
        return self.train, *self.evals

    @property
    def n_all_rows(self) -> int:
        return sum(map(len, self.sets))

    @property
    def spans(self) -> list[slice]:
        """Where each of the sets is."""
        ends = np.cumsum([len(one) for one in self.sets]).tolist()
        return [slice(end - len(one), end) for end, one in zip(ends, self.sets, strict=True)]

    def split(self, kept: np.ndarray, held_out: np.ndarray) -> "Dataset":
        """The training rows of one mask, with those of the other as the only evaluation set."""
        kept_rows, held_rows = np.flatnonzero(kept), np.flatnonzero(held_out)
        bins, codes = gathered(self.backend, [self.bins, self.codes], [kept_rows, held_rows])
        train = self.train.rearranged(lambda by_row: by_row[kept_rows])
        held = self.train.rearranged(lambda by_row: by_row[held_rows])
        return replace(self, bins=bins, codes=codes, train=train, evals=(held,))


def gathered(backend: Backend, arrays: Sequence[Array], rows: Sequence[np.ndarray]) -> list[Array]:
    """The given rows of each array of columns, one list after another, and padded."""
    count = sum(map(len, rows))
    places = backend.put(
        np.concatenate([*rows, np.zeros(aligned(count) - count, int)], dtype=np.int32)
    )
    return [backend.take(array, places) for array in arrays]
