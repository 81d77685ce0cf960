"""Ordered target statistics, for other models."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuboost.backends.protocol import Backend, Levels
from gpuboost.cluster.workers import ALONE
from gpuboost.dataset.examples import LabelledTable
from gpuboost.dataset.hashes import joint_hashes
from gpuboost.dataset.order import moved, stored_order
from gpuboost.devices.choice import choose_backend
from gpuboost.estimators import labels
from gpuboost.estimators.arguments import OpenedTable, open_table
from gpuboost.estimators.targets import read_targets, real_targets
from gpuboost.estimators.typed_bases import BaseEstimator, TransformerMixin
from gpuboost.features.statistics import NEVER, TargetSums, recipes_on_device
from gpuboost.parameter_docs import ENCODER, with_arguments, with_parameters
from gpuboost.runtime.declarations import Array
from gpuboost.tables.by_row import host_array
from gpuboost.tables.inference import Codes, Declared, infer_schema
from gpuboost.tables.opening import ByRow, TableLike, open_source
from gpuboost.tables.schema import Schema
from gpuboost.training.parameters import FLAG, check_other, lowercased, one_of, real, require
from gpuboost.validation.structure import is_oversampled


@with_parameters(ENCODER)
@dataclass(kw_only=True, eq=False, repr=False)
class OrderedTargetEncoder(TransformerMixin, BaseEstimator):
    """Replaces every column's levels with `(sum of w * y + smooth * prior) / (sum of w + smooth)`.

    `fit_transform` sums over the earlier rows of a random permutation, or of the given order with
    `has_time`, so no row sees its own target, nor that of a row in its `groups`, or of its copies
    in an oversampled class.
    `transform` sums over all training rows, and gives an unseen level the prior. Weights are scaled
    to a mean of 1.

    Two classes give one output for each column, and more give one for each class.
    """

    smooth: float = 1.0
    target_type: str = "auto"
    has_time: bool = False
    random_state: int | None = 0
    device: str = "auto"

    @with_arguments
    def fit(
        self,
        X: TableLike,
        y: ByRow,
        sample_weight: ByRow | None = None,
        *,
        groups: ByRow | None = None,
    ) -> Self:
        """Learn each level's statistic. To encode the training rows, use `fit_transform`."""
        self.fit_transform(X, y, sample_weight, groups=groups)
        return self

    @with_arguments
    def fit_transform(
        self,
        X: TableLike,
        y: ByRow | None = None,
        sample_weight: ByRow | None = None,
        *,
        groups: ByRow | None = None,
    ) -> Array:
        """Learn the statistics, and encode each row by the rows before it."""
        return self._encode(open_table(X, y, sample_weight, groups=groups))

    @with_arguments
    def transform(self, X: TableLike) -> Array:
        """Encode new rows by all training rows."""
        check_is_fitted(self)
        return self._looked_up(self.schema_.all_codes(open_source(X)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The outputs' names: each column's, and the class or target if there are several."""
        check_is_fitted(self)
        names = self.schema_.names if input_features is None else input_features
        return np.array([f"{name}{suffix}" for name in names for suffix in self.suffixes_], object)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Drop what the schema had cached, which another version may compute differently."""
        super().__setstate__(state)
        if hasattr(self, "schema_"):
            self.schema_: Schema = replace(self.schema_)

    def _encode(self, checked: OpenedTable) -> np.ndarray:
        require("smooth", self.smooth, real("of 0 or more", lambda v: v >= 0))
        require(
            "target_type", lowercased(self.target_type), one_of("auto", "continuous", "categorical")
        )
        require("has_time", self.has_time, FLAG)
        for name in ("random_state", "device"):
            check_other(name, lowercased(getattr(self, name)))
        source = checked.source
        table = checked.with_targets(self._targets(checked), 1)
        self.schema_, codes = infer_schema(
            source, Declared(source.names or range(source.n_columns)), table.kept
        )
        self.n_features_in_ = source.n_columns
        if source.names is not None:
            self.feature_names_in_ = np.array(source.names, object)
        backend = choose_backend(self.device.lower(), None, source.device)
        with backend.session():
            return self._statistics(backend, table, codes)

    def _statistics(self, backend: Backend, table: LabelledTable, codes: Codes) -> np.ndarray:
        """Learn the encodings, and return (rows, outputs) with each row encoded by those before
        it."""
        examples, rows = table.examples(ALONE), table.kept_rows
        n, group_numbers = len(rows), _group_labels(table, codes)
        seed = None if self.has_time else self.random_state or 0
        if move := stored_order(examples.shard, group_numbers, seed):
            examples, rows = moved(examples, move, in_groups=group_numbers is not None), move(rows)
        sums = TargetSums(backend, examples, examples.targets)
        recipes = [sums.recipe(t + 1, float(self.smooth)) for t in range(len(self.suffixes_))]
        its_recipes = recipes_on_device(backend, recipes)
        positions = backend.put(np.arange(n, dtype=np.int32))
        self.encodings_ = []  # for each column (levels + 1, outputs); the last row is the prior
        ordered = []
        for field, column in zip(self.schema_.fields, codes, strict=True):
            # A column of ids has no dictionary, and each of its rows is alone in its level.
            ids = column[rows] if field.levels else np.arange(1, n + 1, dtype=np.int32)
            by_level = sums.level_sums(
                Levels(backend.put(ids), (len(field.levels) or n) + 1), NEVER
            )
            ordered.append(backend.get(backend.statistics(by_level, its_recipes, positions)))
            known = backend.get(by_level.totals[: len(field.levels) + 1])
            self.encodings_.append(
                np.column_stack([sums.full_statistic(known, one) for one in recipes])
            )
        encoded = self._looked_up(codes)  # which stays for the rows of weight 0
        encoded[rows] = np.concatenate(ordered).T
        return encoded

    def _targets(self, table: OpenedTable) -> np.ndarray:
        """Return y as (rows, targets): numbers as they are, and classes as 0 and 1."""
        y = host_array(table.y, "y", table.source.n_rows)
        kind = self.target_type.lower()
        if kind == "continuous" or (kind == "auto" and labels.is_quantity(y)):
            numbers = read_targets(y, (), "number", "y")
            targets, names = real_targets(numbers, "y", len(y)), None
        else:
            y = labels.read_labels(table)
            names = labels.find_classes(y, table.weights)
            targets = labels.class_numbers(y, names, table)
            if y.ndim == 1 and len(names) > 2:
                targets = (targets == np.arange(len(names))).astype(np.float64)
        suffixes = range(targets.shape[1]) if names is None else names
        self.suffixes_ = [f"_{one}" for one in suffixes] if targets.shape[1] > 1 else [""]
        return targets

    def _looked_up(self, codes: list[np.ndarray]) -> np.ndarray:
        return np.hstack(
            [table[column] for table, column in zip(self.encodings_, codes, strict=True)]
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags


def _group_labels(table: LabelledTable, codes: Codes) -> np.ndarray | None:
    """Label the rows of each group, or else the copies in an oversampled class."""
    targets = table.drop_zero_weight_rows(table.targets)
    if table.groups is not None or not np.isin(targets, (0, 1)).all():
        return table.kept_groups
    labels = joint_hashes(map(table.drop_zero_weight_rows, codes))
    classes = np.argmax(np.column_stack([~targets.any(axis=1), targets]), axis=1)
    return labels if is_oversampled(labels, classes) else None
