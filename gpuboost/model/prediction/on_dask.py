"""Predicts for a Dask collection lazily, partition by partition."""

from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from gpuboost.runtime.cards import to_host
from gpuboost.tables.opening import is_dask


def predict_on_dask(model: object, method: str, X: Any, offset: Any) -> Any:
    """Map a model's method over X.

    A frame gives a series or a frame with its index, and an array gives an array.
    """
    if not is_dask(offset) and np.ndim(offset):
        raise ValueError("With Dask, offset must be one number, or a collection divided as X is.")
    shared = dask.delayed(model, traverse=False)  # one copy for each worker
    no_offset = None if offset is None else 0
    if hasattr(X, "columns"):
        meta = _of_frame(method, X._meta, model, no_offset)
        return X.map_partitions(partial(_of_frame, method), shared, offset, meta=meta)
    X = X.rechunk({1: -1})
    meta = _of_block(method, np.zeros((0, X.shape[1])), model, no_offset)
    axes = "ik"[: meta.ndim]
    offset_axes = "il"[: offset.ndim] if is_dask(offset) else None
    return da.blockwise(
        partial(_of_block, method),
        axes,
        *(X, "ij", shared, None, offset, offset_axes),
        new_axes=dict(zip(axes[1:], meta.shape[1:], strict=True)),
        concatenate=True,
        meta=meta,
    )


def _of_block(method: str, block: Any, model: object, offset: Any) -> np.ndarray:
    return to_host(getattr(model, method)(block, offset=offset))


def _of_frame(method: str, frame: Any, model: object, offset: Any) -> Any:
    import pandas as pd

    found = _of_block(method, frame, model, offset)
    if found.ndim == 1:
        return pd.Series(found, frame.index, found.dtype)
    return pd.DataFrame(found, frame.index)
