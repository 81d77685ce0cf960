"""Packs SHAP values into the `Explanation` that the package `shap` plots."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gpuboost.model.ensemble import Ensemble
from gpuboost.runtime import notices
from gpuboost.tables import values
from gpuboost.tables.encoding import dense
from gpuboost.tables.fields import Field
from gpuboost.tables.reader import Reader
from gpuboost.tables.sources import Source

try:
    import shap
except ImportError:
    raise ImportError("shap_explanation needs the package shap: pip install shap") from None

_LONGEST_TEXT = 40  # characters in a label


def explanation(ensemble: Ensemble, source: Source, with_base: np.ndarray) -> shap.Explanation:
    """Return an `Explanation` of a table. `with_base` is what `shap_values` gave for it."""
    return shap.Explanation(
        with_base[:, :-1],
        base_values=with_base[:, -1],
        data=_cells(ensemble, source),
        feature_names=list(ensemble.schema.names),
        output_names=ensemble.output_names if len(ensemble.bias) > 1 else None,
    )


def _cells(ensemble: Ensemble, source: Source) -> np.ndarray:
    """Return the table's cells as the plots can draw them: floats, or else short texts."""
    fields = ensemble.schema.fields
    is_numeric = all(field.kind == "number" for field in fields)
    pieces = [np.empty((0, len(fields)), float if is_numeric else object)]
    for piece in source.slices(ensemble.schema.locate(source)):
        if not isinstance(piece, list):
            piece = [*dense(piece).T]
        cells = np.empty((len(piece[0]), len(fields)), pieces[0].dtype)
        for c, field in enumerate(fields):
            cells[:, c] = _shown(field, piece[c])
        pieces.append(cells)
    return np.concatenate(pieces)


def _shown(field: Field, column: np.ndarray | pa.Array | list) -> np.ndarray | list:
    if field.kind == "number":
        if isinstance(column, np.ndarray):
            return column
        with suppress(ValueError), notices.collecting():  # an unused column may hold anything
            return Reader(Source()).numbers([replace(field, unused=None)], [column])[0]
        return np.full(len(column), np.nan)
    cells = column.to_pylist() if isinstance(column, pa.Array) else list(column)
    return [_label(field, cell) for cell in cells]


def _label(field: Field, cell: object) -> str:
    if values.is_missing(cell):
        return "missing"
    text = str(cell).removesuffix(" 00:00:00")
    if field.kind == "category":
        text = values.level(cell) or text
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"
