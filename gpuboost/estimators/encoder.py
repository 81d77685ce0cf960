from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuboost import limits
from gpuboost.backends.protocol import Backend
from gpuboost.data.inference import infer_schema
from gpuboost.data.opening import ByRow, TableLike, open_source
from gpuboost.data.sources import Source
from gpuboost.data.vectors import host_array
from gpuboost.devices.choice import choose_backend
from gpuboost.estimators import labels
from gpuboost.estimators.arguments import Given, given
from gpuboost.estimators.regressor import real_targets
from gpuboost.runtime.declarations import Array
from gpuboost.training.examples import Examples, weighted_rows
from gpuboost.training.parameters import check_other, one_of, real, require
from gpuboost.training.statistics import NEVER, TargetSums, class_shares, full_statistic


@dataclass(kw_only=True, eq=False, repr=False)
class OrderedTargetEncoder(TransformerMixin, BaseEstimator):
    """Replaces every column's levels with `(sum of w * y + smooth * prior) / (sum of w + smooth)`.

    `fit_transform` sums over the earlier rows of a random permutation, or of the given order with
    `has_time`, so no row sees its own target. `transform` sums over all training rows, and gives
    an unseen level the prior. Weights are scaled to a mean of 1.

    `target_type` is "continuous", "categorical", or "auto", which takes floats as continuous.
    Two classes give one output for each column, and more give one for each class.
    """

    smooth: float = 1.0
    target_type: str = "auto"
    has_time: bool = False
    random_state: int | None = 0
    device: str = "auto"

    def fit(self, X: TableLike, y: ByRow, sample_weight: ByRow | None = None) -> Self:
        self._encode(X, y, sample_weight)
        return self

    def fit_transform(
        self, X: TableLike, y: ByRow | None = None, sample_weight: ByRow | None = None
    ) -> Array:
        return self._encode(X, y, sample_weight)

    def transform(self, X: TableLike) -> Array:
        check_is_fitted(self)
        return self._looked_up(self._codes(open_source(X)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        names = self.schema_.names if input_features is None else input_features
        return np.array([f"{name}{suffix}" for name in names for suffix in self.suffixes_], object)

    def _encode(self, X: TableLike, y: ByRow | None, sample_weight: ByRow | None) -> np.ndarray:
        require("smooth", self.smooth, real("above 0", lambda v: v > 0))
        require("target_type", self.target_type, one_of("auto", "continuous", "categorical"))
        for name in ("has_time", "random_state", "device"):
            check_other(name, getattr(self, name))
        table = given(X, y, sample_weight)
        source, targets = table.source, self._targets(table)
        kept = None if table.weights is None else table.weights > 0
        self.schema_ = infer_schema(source, source.names or range(source.n_columns), kept)
        self.n_features_in_ = source.n_columns
        if source.names is not None:
            self.feature_names_in_ = np.array(source.names, object)
        backend = choose_backend(self.device, None, source.device)
        with backend.session():
            return self._statistics(backend, Examples(source, self.schema_, targets, table.weights))

    def _statistics(self, backend: Backend, examples: Examples) -> np.ndarray:
        rows, codes = weighted_rows(examples), self._codes(examples.source)
        sums = TargetSums(backend, rows, rows.targets)
        order = sums.ordering(self.random_state or 0, None if self.has_time else 0)
        recipes = [
            sums.recipe(t + 1, float(self.smooth), NEVER) for t in range(len(self.suffixes_))
        ]
        self.encodings_ = []  # for each column (levels + 1, outputs); the last row is the prior
        ordered: list[np.ndarray] = []
        for field, column in zip(self.schema_.fields, codes, strict=True):
            # A column of ids has no dictionary, and each of its rows is alone in its level.
            ids = rows.pick(column) if field.levels else np.arange(1, len(rows) + 1, dtype=np.int32)
            on_device = backend.put(ids)
            totals = sums.totals(on_device, (len(field.levels) or len(rows)) + 1)
            ordered += map(backend.get, sums.ordered(on_device, totals, order, recipes))
            known = backend.get(totals[: len(field.levels) + 1])
            self.encodings_.append(np.column_stack([full_statistic(known, one) for one in recipes]))
        encoded = self._looked_up(codes)  # which stays for the rows of weight 0
        encoded[slice(None) if rows.rows is None else rows.rows] = np.column_stack(ordered)
        return encoded

    def _targets(self, table: Given) -> np.ndarray:
        y = host_array(table.y, "y", table.source.n_rows)
        if self.target_type == "continuous" or (self.target_type == "auto" and y.dtype.kind == "f"):
            targets, names = real_targets(table), None
        else:
            y = labels.read_labels(table)
            names = labels.find_classes(y, table.weights)
            targets = labels.class_numbers(y, names, table)
            if y.ndim == 1 and len(names) > 2:
                targets = class_shares(np.maximum(targets[:, 0], 0), len(names), limits.OUTPUTS)
        suffixes = range(targets.shape[1]) if names is None else names
        self.suffixes_ = [f"_{one}" for one in suffixes] if targets.shape[1] > 1 else [""]
        return targets

    def _codes(self, source: Source) -> np.ndarray:
        batches = [batch.codes for batch in self.schema_.batches(source)]
        return np.hstack([np.zeros((self.n_features_in_, 0), np.int32), *batches])

    def _looked_up(self, codes: np.ndarray) -> np.ndarray:
        return np.hstack(
            [table[column] for table, column in zip(self.encodings_, codes, strict=True)]
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags
