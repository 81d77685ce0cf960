"""The public face of a trained model."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuboost.data.by_row import real_array
from gpuboost.data.encoding import Batch
from gpuboost.data.fields import ColumnReport
from gpuboost.data.opening import ByRow, TableLike, is_column, is_dask, open_source
from gpuboost.data.sources import Source
from gpuboost.data.wide.vectors import is_vector
from gpuboost.explain.credit import Credit
from gpuboost.explain.shap import Explainer
from gpuboost.model import archive, storage
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.few_rows import rows_of
from gpuboost.model.links import Link, apply_link
from gpuboost.model.prediction.cpu import Predictor
from gpuboost.runtime.cards import to_host
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.files import PathLike
from gpuboost.runtime.threads import Threads, lazy

if TYPE_CHECKING:
    from gpuboost.model.prediction.cuda import CudaPredictor


class Model:
    """A trained model. It holds host arrays only, and needs neither a GPU nor scikit-learn.

    `X` may be anything that `fit` accepts, one dict, or a list of dicts. For a CuPy array or a
    PyTorch CUDA tensor, prediction runs on its GPU and returns a CuPy array; for a Dask
    collection it is lazy. `offset` is added to the raw output; a model that was trained with one
    needs it, if only as `offset=0`. Set `n_jobs` to limit the threads of a prediction.
    """

    def __init__(self, ensemble: Ensemble, n_jobs: int | None = None) -> None:
        self.ensemble = ensemble
        self.n_jobs = n_jobs

    def __reduce__(self) -> tuple:
        return _unpickle, (storage.to_bytes(self.ensemble), self.n_jobs)

    def __repr__(self) -> str:
        loss = self.ensemble.info.get("loss")
        return f"<Model: {loss}, {self.n_trees} trees, {len(self.feature_names)} columns>"

    @property
    def n_trees(self) -> int:
        return len(self.ensemble.trees)

    @property
    def feature_names(self) -> list[str]:
        return list(self.ensemble.schema.names)

    @property
    def columns(self) -> list[ColumnReport]:
        """How each column is read, and whether trees use it."""
        return [field.report() for field in self.ensemble.schema.fields]

    @property
    def classes(self) -> np.ndarray | None:
        return self.ensemble.classes

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's share of the gain of all splits."""
        return self._credit.importances()

    def predict(
        self, X: TableLike, *, return_std: bool = False, offset: ByRow | None = None
    ) -> Any:
        """Labels or values: (rows,), or (rows, outputs) for several targets or quantiles.

        With `return_std`, a model of the Gaussian loss gives (mean, standard deviation).
        """
        if return_std and self.ensemble.link != Link.GAUSSIAN:
            raise ValueError('return_std needs a model trained with loss="gaussian".')
        if is_dask(X) and not return_std:
            return self._lazily("predict", X, offset)
        linked = self._linked(self._raw(X, offset))
        return (linked[:, 0], linked[:, 1]) if return_std else self._decide(linked)

    def predict_proba(self, X: TableLike, *, offset: ByRow | None = None) -> Array:
        """(rows, classes), or (rows, labels) for a multi-label model."""
        self._require_classes()
        if is_dask(X):
            return self._lazily("predict_proba", X, offset)
        return self._linked(self._raw(X, offset))

    def predict_raw(self, X: TableLike, *, offset: ByRow | None = None) -> Array:
        """The sum of the trees before the link: (rows,), or (rows, outputs)."""
        if is_dask(X):
            return self._lazily("predict_raw", X, offset)
        return _squeezed(self._raw(X, offset))

    def staged_predict(self, X: TableLike, *, offset: ByRow | None = None) -> Iterator[np.ndarray]:
        """`predict` after each tree, on the CPU."""
        return (self._decide(self._linked(raw)) for raw in self._stages(X, offset))

    def staged_predict_proba(
        self, X: TableLike, *, offset: ByRow | None = None
    ) -> Iterator[np.ndarray]:
        """`predict_proba` after each tree, on the CPU."""
        self._require_classes()
        return (self._linked(raw) for raw in self._stages(X, offset))

    def shap_values(self, X: TableLike) -> np.ndarray:
        """Path-dependent SHAP values of the raw output: (rows, columns + 1), the base
        value last, with a third axis if the model has several outputs."""
        source = self.source(X)
        values = self._explainer.by_column(
            self.host_batches(source), source.n_rows, Threads(self.n_jobs)
        )
        return values[..., 0] if values.shape[2] == 1 else values

    def save_model(self, path: PathLike) -> None:
        """Write the model. A file already at `path` stays whole until the new one is."""
        check_model_name(path)
        archive.write(path, storage.to_bytes(self.ensemble))

    def export_onnx(self, path: PathLike) -> None:
        """Write an ONNX graph with one input for each column. Needs the `onnx` extra."""
        from gpuboost.export.onnx_export import to_onnx

        archive.write(path, to_onnx(self.ensemble).SerializeToString())

    def export_json(self, path: PathLike) -> None:
        """Write the features and trees for people to read."""
        from gpuboost.export.describe import to_json

        archive.write(path, to_json(self.ensemble).encode())

    @lazy
    def _predictor(self) -> Predictor:
        return Predictor(self.ensemble)

    @lazy
    def _credit(self) -> Credit:
        return Credit(self.ensemble)

    @lazy
    def _explainer(self) -> Explainer:
        return Explainer(self.ensemble, self._predictor, self._credit)

    @lazy
    def _device_predictors(self) -> dict[int, "CudaPredictor"]:
        return {}

    def _on_device(self, device: int) -> "CudaPredictor":
        from gpuboost.model.prediction.cuda import CudaPredictor

        if device not in self._device_predictors:
            self._device_predictors[device] = CudaPredictor(
                self.ensemble, self._predictor.program, device
            )
        return self._device_predictors[device]

    def _lazily(self, method: str, X: TableLike, offset: ByRow | None) -> Array:
        from gpuboost.model.lazy import lazily

        return lazily(self, method, X, offset)

    def _raw(self, X: TableLike, offset: ByRow | None) -> Array:
        self._check_offset(offset)
        rows = [X] if isinstance(X, Mapping) and self._is_one_row(X) else rows_of(X)
        if rows and self.ensemble.schema.named and offset is None:
            batch = self.ensemble.schema.encode_rows(rows)
            raw = self.ensemble.start(batch.codes)
            self._predictor.add_to_rows(batch, raw, 0, len(rows))
            return raw
        source = self.source(X)
        offset = None if offset is None else offset_matrix(offset, source, len(self.ensemble.bias))
        if source.device is not None:
            return self._on_device(source.device).raw(source, offset)
        raw = np.empty((source.n_rows, len(self.ensemble.bias)))
        threads, begin = Threads(self.n_jobs), 0
        for batch in self.ensemble.schema.batches(source):
            part = raw[begin : begin + batch.n_rows]
            part[:] = self.ensemble.start(batch.codes)
            self._predictor.add_trees(batch, part, threads)
            begin += len(part)
        return raw if offset is None else raw + offset

    def host_batches(self, source: Source) -> Iterator[Batch]:
        """The table as the trees see it, on the host wherever it was."""
        for batch in self.ensemble.schema.batches(source):
            yield batch if source.device is None else batch._replace(numbers=to_host(batch.numbers))

    def source(self, X: TableLike) -> Source:
        """The table. Only the model knows whether a dict's list is a column or a vector."""
        return open_source([X] if isinstance(X, Mapping) and self._is_one_row(X) else X)

    def _is_one_row(self, X: Mapping) -> bool:
        for name, value in X.items():
            is_cell = type(value) in _SCALARS or not is_column(value)
            if not is_cell and not (name in self._vector_names and _is_one_vector(value)):
                return False
        return True

    @lazy
    def _vector_names(self) -> set[str]:
        return {field.name for field in self.ensemble.schema.fields if field.kind == "vector"}

    def _stages(self, X: TableLike, offset: ByRow | None) -> Iterator[np.ndarray]:
        self._check_offset(offset)
        source = self.source(X)
        offset = 0.0 if offset is None else offset_matrix(offset, source, len(self.ensemble.bias))
        batches = list(self.host_batches(source))
        if not batches:
            return
        raw = np.concatenate([self.ensemble.start(batch.codes) for batch in batches])
        for added in self._predictor.each_tree(batches, self.ensemble.trees):
            raw += added
            yield raw + offset

    def _linked(self, raw: Array) -> Array:
        if isinstance(raw, np.ndarray):
            return apply_link(self.ensemble.link, raw)
        return self._on_device(raw.device.id).link(raw)

    def _decide(self, linked: Array) -> Array:
        link, classes = self.ensemble.link, self.ensemble.classes
        if classes is None:
            return linked[:, 0] if link == Link.GAUSSIAN else _squeezed(linked)
        if not isinstance(linked, np.ndarray):
            return self._on_device(linked.device.id).labels(linked)
        if link == Link.MULTILABEL:
            return (linked > 0.5).astype(classes.dtype)
        return classes[linked.argmax(axis=1)]

    def _check_offset(self, offset: ByRow | None) -> None:
        if offset is None and self.ensemble.needs_offset:
            raise ValueError(
                "This model was trained with an offset. Give these rows' offset too, or offset=0 "
                "for the rate."
            )

    def _require_classes(self) -> None:
        if self.ensemble.classes is None:
            raise ValueError("Only a classifier gives probabilities; use predict.")


def check_model_name(path: PathLike) -> None:
    ending = Path(path).suffix.lower()[1:]
    if ending in ("onnx", "json"):
        raise ValueError(
            f"A saved model is no {ending.upper()}, as the name {path} says. End it in .gpb, or "
            f"use export_{ending} or `gpuboost export`."
        )


def load_model(path: PathLike) -> Model:
    """Read a model that `save_model` wrote. Runs no code from the file.

    Raises `ModelFileError` if the file is damaged, foreign or from a newer gpuboost.
    """
    with open(path, "rb") as file:
        return Model(storage.from_file(file, str(path)))


def offset_matrix(offset: ByRow | None, source: Source, n_outputs: int) -> np.ndarray:
    if isinstance(offset, Real):
        offset = np.full((source.n_rows, n_outputs), offset)
    matrix = real_array(offset, "offset", source.n_rows)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.shape[1] != n_outputs:
        raise ValueError(f"offset needs {n_outputs} column(s), one for each raw output.")
    return matrix


def _unpickle(content: bytes, n_jobs: int | None) -> Model:
    from io import BytesIO

    return Model(storage.from_file(BytesIO(content), "The pickled model"), n_jobs)


_SCALARS = {float, int, str, bool, type(None)}


def _is_one_vector(value: Sequence) -> bool:
    return is_vector(np.asarray(value) if hasattr(value, "dtype") else list(value)) and any(
        part is not None for part in value
    )


def _squeezed(matrix: Array) -> Array:
    return matrix[:, 0] if matrix.shape[1] == 1 else matrix
