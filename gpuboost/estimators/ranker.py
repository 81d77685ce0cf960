"""The ranker."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

from gpuboost.cluster.workers import Workers
from gpuboost.estimators.arguments import (
    BySet,
    EvalSet,
    InitialModel,
    OpenedTable,
    arguments_by_table,
    group_labels,
    weights_by_row,
)
from gpuboost.estimators.base import Booster
from gpuboost.estimators.keywords import with_keyword_advice
from gpuboost.estimators.targets import real_targets
from gpuboost.metrics.ndcg import mean_ndcg
from gpuboost.model.model import Model
from gpuboost.parameter_docs import ATTRIBUTES, PARAMETERS, with_arguments, with_parameters
from gpuboost.problem.losses import LambdaMart
from gpuboost.tables.by_row import off_device, real_array, refuse, sample_weights
from gpuboost.tables.names import in_row_order
from gpuboost.tables.opening import ByRow, TableLike
from gpuboost.training.task import Task


@with_keyword_advice
@with_parameters(PARAMETERS, ATTRIBUTES)
@dataclass(kw_only=True, eq=False, repr=False)
class GPUBoostRanker(Booster):
    """Learning to rank by LambdaMART. Within a query, `predict` gives better rows higher scores.

    Parameters that are "auto" are chosen from the data, and `params_` shows their values.
    """

    # With scikit-learn's metadata routing, both get the queries without being asked.
    __metadata_request__fit: ClassVar = {"group_id": True}
    __metadata_request__score: ClassVar = {"group_id": True}

    @with_arguments
    def fit(  # type: ignore[override]  # its queries are its groups
        self,
        X: TableLike,
        y: ByRow,
        sample_weight: ByRow | Mapping | None = None,
        *,
        group_id: ByRow | None = None,
        offset: ByRow | None = None,
        eval_set: EvalSet | None = None,
        sample_weight_eval_set: BySet | None = None,
        group_id_eval_set: BySet | None = None,
        offset_eval_set: BySet | None = None,
        X_val: TableLike | None = None,
        y_val: ByRow | None = None,
        sample_weight_val: ByRow | None = None,
        init_model: InitialModel | None = None,
    ) -> Self:
        """Train, and return the estimator. `y` is each row's gain in NDCG."""
        if group_id is None:
            raise ValueError("GPUBoostRanker.fit needs group_id: the query of each row.")
        train = {"X": X, "y": y, "sample_weight": sample_weight, "offset": offset}
        train["group_id"] = group_id
        validation = X_val, y_val, sample_weight_val
        by_set = {"sample_weight": sample_weight_eval_set, "offset": offset_eval_set}
        by_set["group_id"] = group_id_eval_set
        return self._fit(arguments_by_table(train, eval_set, validation, **by_set), init_model)

    @with_arguments
    def score(
        self,
        X: TableLike,
        y: ByRow,
        sample_weight: ByRow | Mapping | None = None,
        *,
        group_id: ByRow | None = None,
        offset: ByRow | None = None,
    ) -> float:
        """Return NDCG@10, averaged over the queries."""
        if group_id is None:
            raise ValueError(
                "GPUBoostRanker.score needs group_id: the query of each row. Cross-validation "
                "passes it on after sklearn.set_config(enable_metadata_routing=True)."
            )
        scores = off_device(self.predict(X, offset=offset))
        y, sample_weight = self._scored(X, y, sample_weight)
        group_id = in_row_order(group_id, X, "group_id")
        n_rows = len(scores)
        weights = weights_by_row(sample_weight, group_id, "sample_weight", n_rows)
        gains, queries = real_array(y, "y", n_rows), group_labels(group_id, "group_id", n_rows)
        refuse(gains < 0, "y contains a negative gain")
        return mean_ndcg(
            gains.reshape(n_rows), scores, queries, sample_weights(weights, "sample_weight", n_rows)
        )

    def _task(self, tables: list[OpenedTable], workers: Workers, init_model: Model | None) -> Task:
        first, *rest = (table.with_targets(real_targets(*table.y_to_read), 1) for table in tables)
        return Task(first, rest, LambdaMart(1), init_model=init_model)
