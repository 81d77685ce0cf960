"""Encodes a column's known levels in advance, for exports that look their inputs up."""

import numpy as np

from gpuboost.runtime import notices
from gpuboost.tables.encoding import Batch
from gpuboost.tables.fields import OTHER, Field
from gpuboost.tables.schema import Schema
from gpuboost.tables.sources import Cells
from gpuboost.tables.sparse import stacked


def encoded_levels(field: Field) -> Batch:
    """Return a batch with a row for each of a column's levels, and last for a missing value."""
    texts = [None if level == OTHER else level for level in field.levels]
    with notices.collecting():  # they were met in training
        batches = list(Schema((field,), named=False).batches(Cells([[*texts, None]])))
    numbers, codes, terms = zip(*batches, strict=True)
    by_input = zip(*terms, strict=True)
    return Batch(np.vstack(numbers), np.hstack(codes), tuple(map(stacked, by_input)))
