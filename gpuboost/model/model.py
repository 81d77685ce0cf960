"""`Model`, the public class of a trained model.

Its methods import an explainer or an exporter only when they are called, so that loading is quick.
"""

from collections.abc import Iterator
from io import BytesIO
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuboost.model import archive, storage
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.inputs import Inputs
from gpuboost.model.links import Link, apply_link, decide, squeezed
from gpuboost.model.prediction.cpu import Predictor
from gpuboost.model.prediction.staged import staged_raw
from gpuboost.parameter_docs import with_arguments
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.files import PathLike
from gpuboost.runtime.threads import Threads, lazy
from gpuboost.tables.by_row import offset_matrix
from gpuboost.tables.fields import ColumnReport
from gpuboost.tables.names import in_row_order
from gpuboost.tables.opening import ByRow, TableLike, is_dask

if TYPE_CHECKING:
    import shap

    from gpuboost.explain.credit import Credit
    from gpuboost.explain.cuda import CudaExplainer
    from gpuboost.explain.interactions import Interactions
    from gpuboost.explain.shap import Explainer
    from gpuboost.model.prediction.cuda import CudaPredictor

_FOREIGN_ENDINGS = {
    **dict.fromkeys(("c", "h", "cc", "cpp", "cxx", "hpp"), "C or C++ source"),
    **dict.fromkeys(("py", "java", "js", "rs", "go", "cs", "sql"), "source code"),
    **dict.fromkeys(("so", "dll", "dylib"), "a compiled library"),
    **dict.fromkeys(("mlmodel", "coreml"), "Core ML"),
    "pmml": "PMML",
}


class Model:
    """A trained model. It holds host arrays only, and needs neither a GPU nor scikit-learn.

    For a CuPy array or a PyTorch CUDA tensor, prediction runs on its GPU and returns a CuPy array;
    for a Dask collection it is lazy. Set `n_jobs` to limit the threads of a prediction.
    """

    _shorter: "Model | None" = None

    def __init__(self, ensemble: Ensemble, n_jobs: int | None = None) -> None:
        self.ensemble = ensemble
        self.n_jobs = n_jobs

    def __getstate__(self) -> dict[str, Any]:
        """Give pickle and skops the bytes of a model file, and none of the caches."""
        return {"file": storage.to_bytes(self.ensemble), "n_jobs": self.n_jobs}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.ensemble = storage.from_file(BytesIO(state["file"]), "The pickled model")
        self.n_jobs = state["n_jobs"]

    def __repr__(self) -> str:
        loss = self.ensemble.info.get("loss")
        return f"<Model: {loss}, {self.n_trees} trees, {len(self.feature_names)} columns>"

    @property
    def n_trees(self) -> int:
        """The number of trees."""
        return len(self.ensemble.trees)

    @property
    def feature_names(self) -> list[str]:
        """The columns' names; `x0`, `x1` and so on if training had none."""
        return list(self.ensemble.schema.names)

    @property
    def target_names(self) -> list[str]:
        """The names of the targets, in the order of the outputs; empty if `y` had none."""
        return self.ensemble.target_names

    @property
    def columns(self) -> list[ColumnReport]:
        """How each column is read, and whether trees use it."""
        return [field.report() for field in self.ensemble.schema.fields]

    @property
    def classes(self) -> np.ndarray | None:
        """A classifier's labels, or None."""
        return self.ensemble.classes

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's fraction of the gain of all splits."""
        return self._credit.importances()

    @with_arguments
    def predict(
        self,
        X: TableLike,
        *,
        return_std: bool = False,
        offset: ByRow | None = None,
        n_trees: int | None = None,
    ) -> Any:
        """Return labels or values: (rows,), or (rows, outputs) for several targets or quantiles."""
        model = self._first(n_trees)
        if return_std and self.ensemble.link != Link.GAUSSIAN:
            raise ValueError('return_std needs a model trained with loss="gaussian".')
        if is_dask(X) and not return_std:
            return model._on_dask("predict", X, offset)
        linked = self._linked(model._raw(X, offset))
        return (linked[:, 0], linked[:, 1]) if return_std else self._decide(linked)

    @with_arguments
    def predict_proba(
        self, X: TableLike, *, offset: ByRow | None = None, n_trees: int | None = None
    ) -> Array:
        """Return probabilities: (rows, classes), or (rows, labels) for a multilabel model."""
        self._require_classes()
        if is_dask(X):
            return self._first(n_trees)._on_dask("predict_proba", X, offset)
        return self._linked(self._first(n_trees)._raw(X, offset))

    @with_arguments
    def predict_raw(
        self, X: TableLike, *, offset: ByRow | None = None, n_trees: int | None = None
    ) -> Array:
        """Return the sum of the trees before the link: (rows,), or (rows, outputs)."""
        if is_dask(X):
            return self._first(n_trees)._on_dask("predict_raw", X, offset)
        return squeezed(self._first(n_trees)._raw(X, offset))

    @with_arguments
    def staged_predict(self, X: TableLike, *, offset: ByRow | None = None) -> Iterator[np.ndarray]:
        """Yield the result of `predict` after each tree, computed on the CPU."""
        return (self._decide(self._linked(raw)) for raw in self._stages(X, offset))

    @with_arguments
    def staged_predict_proba(
        self, X: TableLike, *, offset: ByRow | None = None
    ) -> Iterator[np.ndarray]:
        """Yield the result of `predict_proba` after each tree, computed on the CPU."""
        self._require_classes()
        return (self._linked(raw) for raw in self._stages(X, offset))

    @with_arguments
    def staged_predict_raw(
        self, X: TableLike, *, offset: ByRow | None = None
    ) -> Iterator[np.ndarray]:
        """Yield the result of `predict_raw` after each tree, computed on the CPU."""
        return map(squeezed, self._stages(X, offset))

    @with_arguments
    def apply(self, X: TableLike, *, n_trees: int | None = None) -> np.ndarray:
        """Return the leaf that each row reaches in each tree, numbered from 0: (rows, trees)."""
        predictor = self._first(n_trees)._predictor
        return predictor.find_leaves(*self._inputs.on_host(X), Threads(self.n_jobs))

    @with_arguments
    def shap_values(
        self, X: TableLike, *, n_trees: int | None = None, device: str | None = None
    ) -> np.ndarray:
        """Return path-dependent SHAP values of the raw output: (rows, columns + 1), with the base
        value last.

        Several outputs add a last axis. They are computed where X is, or on the `device` `"cuda"`,
        `"cuda:1"` or `"cpu"`, and are always the same NumPy array.
        """
        values = self._first(n_trees)._explained(X, device)
        return values[..., 0] if values.shape[-1] == 1 else values

    @with_arguments
    def shap_interaction_values(self, X: TableLike, *, n_trees: int | None = None) -> np.ndarray:
        """Return SHAP values by pair of columns: (rows, columns, columns), symmetric, with main
        effects on the diagonal.

        Summing over the second column gives the first one's SHAP value. Several outputs add a last
        axis.
        """
        pairs = self._first(n_trees)._interactions
        values = pairs.by_column(*self._inputs.on_host(X), Threads(self.n_jobs))
        return values[..., 0] if values.shape[-1] == 1 else values

    @with_arguments
    def shap_explanation(self, X: TableLike, *, n_trees: int | None = None) -> "shap.Explanation":
        """Return the SHAP values with the table's cells and names, for the plots of the package
        `shap`, which must be installed."""
        from gpuboost.explain.explanation import explanation

        source = self._inputs.source(X)
        return explanation(self.ensemble, source, self.shap_values(source, n_trees=n_trees))

    @with_arguments
    def save_model(self, path: PathLike) -> None:
        """Write the model, for `load_model`."""
        check_model_name(path)
        archive.write(path, storage.to_bytes(self.ensemble))

    @with_arguments
    def export_onnx(self, path: PathLike) -> None:
        """Write an ONNX graph with one input for each column. Needs the `onnx` extra."""
        from gpuboost.export.onnx_export import to_onnx

        archive.write(path, to_onnx(self._predictor.program).SerializeToString())

    @with_arguments
    def export_c(self, path: PathLike) -> None:
        """Write the model as one C99 file, whose name ends in .c, and its header beside it."""
        from gpuboost.export.c.writer import write_c

        write_c(self._predictor.program, path)

    @with_arguments
    def export_json(self, path: PathLike) -> None:
        """Write every tree with its conditions in words, and the tables behind them: all that a
        program needs to predict. `load_model` does not read it."""
        from gpuboost.export.json_export import to_json

        archive.write(path, to_json(self.ensemble))

    def _first(self, n_trees: int | None) -> "Model":
        """Return the model of the first `n_trees` trees. The last one asked for is cached."""
        if n_trees is None:
            return self
        is_integer = isinstance(n_trees, Integral) and not isinstance(n_trees, bool)
        if not is_integer or not 1 <= n_trees <= self.n_trees:
            raise ValueError(
                f"n_trees must be an integer from 1 to {self.n_trees}; got {n_trees!r}."
            )
        if n_trees == self.n_trees:
            return self
        shorter = self._shorter
        if shorter is None or shorter.n_trees != n_trees:
            shorter = self._shorter = Model(self.ensemble.first(int(n_trees)))
        shorter.n_jobs = self.n_jobs
        return shorter

    @lazy
    def _inputs(self) -> Inputs:
        return Inputs(self.ensemble.schema)

    @lazy
    def _predictor(self) -> Predictor:
        return Predictor(self.ensemble)

    @lazy
    def _credit(self) -> "Credit":
        from gpuboost.explain.credit import Credit

        return Credit(self.ensemble)

    @lazy
    def _explainer(self) -> "Explainer":
        from gpuboost.explain.shap import Explainer

        return Explainer(self._predictor, self._credit)

    @lazy
    def _device_explainers(self) -> dict[int, "CudaExplainer"]:
        return {}

    def _explainer_on(self, device: int) -> "CudaExplainer":
        from gpuboost.explain.cuda import CudaExplainer

        if device not in self._device_explainers:
            self._device_explainers[device] = CudaExplainer(
                self._explainer, self._on_device(device)
            )
        return self._device_explainers[device]

    @lazy
    def _interactions(self) -> "Interactions":
        from gpuboost.explain.interactions import Interactions

        return Interactions(self._explainer)

    @lazy
    def _device_predictors(self) -> dict[int, "CudaPredictor"]:
        return {}

    def _on_device(self, device: int) -> "CudaPredictor":
        from gpuboost.model.prediction.cuda import CudaPredictor

        if device not in self._device_predictors:
            self._device_predictors[device] = CudaPredictor(self._predictor.program, device)
        return self._device_predictors[device]

    def _on_dask(self, method: str, X: TableLike, offset: ByRow | None) -> Array:
        from gpuboost.model.prediction.on_dask import predict_on_dask

        return predict_on_dask(self, method, X, offset)

    def _raw(self, X: TableLike, offset: ByRow | None) -> Array:
        self._check_offset(offset)
        few = self._inputs.few_rows(X) if offset is None else None
        if few is not None:
            raw = self.ensemble.start(few.codes)
            self._predictor.add_to_rows(few, raw, 0, len(raw))
            return raw
        source = self._inputs.source(X)
        if offset is not None:
            offset = self._offset(offset, X, source.n_rows)
        if source.device is not None:
            return self._on_device(source.device).raw(source, offset)
        raw = np.empty((source.n_rows, len(self.ensemble.bias)))
        threads, begin = Threads(self.n_jobs), 0
        for batch in self.ensemble.schema.batches(source):
            piece = raw[begin : begin + batch.n_rows]
            piece[:] = self.ensemble.start(batch.codes)
            self._predictor.add_trees(batch, piece, threads)
            begin += len(piece)
        return raw if offset is None else raw + offset

    def _explained(self, X: TableLike, device: str | None) -> np.ndarray:
        from gpuboost.explain.cuda import chosen_card

        few = self._inputs.few_rows(X) if device is None else None
        if few is not None:
            return self._explainer.by_column([few], few.n_rows, Threads(1))
        source = self._inputs.source(X)
        card = chosen_card(device, source.device)
        if card is not None:
            return self._explainer_on(card).by_column(source)
        return self._explainer.by_column(*self._inputs.on_host(source), Threads(self.n_jobs))

    def _stages(self, X: TableLike, offset: ByRow | None) -> Iterator[np.ndarray]:
        self._check_offset(offset)
        batches, n_rows = self._inputs.on_host(X)
        offset = self._offset(0 if offset is None else offset, X, n_rows)
        for raw in staged_raw(self._predictor, list(batches)):
            yield raw + offset

    def _offset(self, offset: ByRow, X: TableLike, n_rows: int) -> np.ndarray:
        n_outputs = len(self.ensemble.bias)
        names = self.ensemble.output_names if n_outputs > 1 else ()
        return offset_matrix(in_row_order(offset, X, "offset"), n_rows, n_outputs, names)

    def _linked(self, raw: Array) -> Array:
        if isinstance(raw, np.ndarray):
            return apply_link(self.ensemble.link, raw)
        return self._on_device(raw.device.id).link(raw)

    def _decide(self, linked: Array) -> Array:
        link, classes = self.ensemble.link, self.ensemble.classes
        if classes is None or isinstance(linked, np.ndarray):
            return decide(link, classes, linked)
        return self._on_device(linked.device.id).labels(linked)

    def _check_offset(self, offset: ByRow | None) -> None:
        if offset is None and self.ensemble.needs_offset:
            raise ValueError(
                "This model was trained with an offset. Give these rows' offset too, or offset=0 "
                "to predict without one."
            )

    def _require_classes(self) -> None:
        if self.ensemble.classes is None:
            raise ValueError("Only a classifier gives probabilities; use predict.")


def check_model_name(path: PathLike) -> None:
    """Refuse a name that promises a format in which `save_model` does not write."""
    ending = Path(path).suffix.lower()[1:]
    if ending in ("onnx", "json"):
        raise ValueError(
            f"The name {path} suggests {ending.upper()}, which a saved model is not. End it in "
            f".gpb, or use export_{ending} or `gpuboost export`."
        )
    if ending in _FOREIGN_ENDINGS:
        raise ValueError(
            f"The name {path} suggests {_FOREIGN_ENDINGS[ending]}, which a saved model is not. End "
            "it in .gpb. To serve without Python, use export_c, export_onnx or `gpuboost export`."
        )


def load_model(path: PathLike) -> Model:
    """Read a model that `save_model` wrote. Runs no code from the file.

    Raises `ModelFileError` if the file is damaged, foreign or from a newer gpuboost.
    """
    with open(path, "rb") as file:
        return Model(storage.from_file(file, str(path)))


def _unpickle(content: bytes, n_jobs: int | None) -> Model:
    """Rebuild a model that release 0.1.0 pickled. Those pickles name this function."""
    model = Model.__new__(Model)
    model.__setstate__({"file": content, "n_jobs": n_jobs})
    return model
