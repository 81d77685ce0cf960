"""What the known levels of a column give besides their codes, for exports that look it up."""

import numpy as np

from gpuboost.runtime import notices
from gpuboost.tables.encoding import Batch
from gpuboost.tables.fields import OTHER, Field
from gpuboost.tables.schema import Schema
from gpuboost.tables.sources import Cells
from gpuboost.tables.wide.entries import stacked


def encoded_levels(field: Field) -> Batch:
    """Return the inputs that each of a column's levels gives, and last a missing value's."""
    texts = [None if level == OTHER else level for level in field.levels]
    with notices.collecting():  # they were met in training
        batches = list(Schema((field,), named=False).batches(Cells([[*texts, None]])))
    numbers, codes, terms = zip(*batches, strict=True)
    by_input = zip(*terms, strict=True)
    return Batch(np.vstack(numbers), np.hstack(codes), tuple(map(stacked, by_input)))
