"""Computes the raw output after each tree, for the `staged_predict` methods."""

from collections.abc import Iterator

import numpy as np

from gpuboost.model.prediction.cpu import Predictor
from gpuboost.tables.encoding import Batch


def staged_raw(predictor: Predictor, batches: list[Batch]) -> Iterator[np.ndarray]:
    """Yield the (rows, outputs) after each tree. The next one may overwrite the array.

    A row with an unseen level gets the shift of the trees so far.
    """
    if not batches:
        return
    ensemble, codes = predictor.ensemble, np.hstack([batch.codes for batch in batches])
    raw = ensemble.start(codes)
    meets_unseen = any(shift.applies(codes).any() for shift in ensemble.shifts)
    still_to_come = raw - ensemble.bias  # of the shifts
    for tree, added in enumerate(predictor.each_tree(batches)):
        raw += added
        if not meets_unseen or tree == len(ensemble.trees) - 1:
            yield raw
            continue
        for shift in ensemble.shifts_of(slice(tree, tree + 1)):
            still_to_come[shift.applies(codes)] -= shift.values
        yield raw - still_to_come
