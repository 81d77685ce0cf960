from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from gpuboost.boosting.losses import LambdaMart
from gpuboost.cluster.workers import Workers
from gpuboost.data.opening import ByRow, TableLike
from gpuboost.estimators.arguments import EvalSet, Given, InitialModel, call_of
from gpuboost.estimators.base import Booster
from gpuboost.estimators.regressor import real_targets
from gpuboost.model.model import Model
from gpuboost.training.task import Task


@dataclass(kw_only=True, eq=False, repr=False)
class GPUBoostRanker(Booster):
    """LambdaMART. `predict` gives scores that order the rows of a group, the best first.

    `docs/parameters.md` describes the parameters.
    """

    def fit(  # type: ignore[override]  # its queries are its groups
        self,
        X: TableLike,
        y: ByRow,
        sample_weight: ByRow | None = None,
        *,
        group_id: ByRow | None = None,
        eval_set: EvalSet | None = None,
        sample_weight_eval_set: Sequence[ByRow | None] | None = None,
        group_id_eval_set: Sequence[ByRow | None] | None = None,
        offset: ByRow | None = None,
        offset_eval_set: Sequence[ByRow | None] | None = None,
        init_model: InitialModel | None = None,
    ) -> Self:
        """`y` is each row's gain in NDCG, and `group_id` its query. Rows may come in any order."""
        if group_id is None:
            raise ValueError("GPUBoostRanker.fit needs group_id: the query of each row.")
        train = {"X": X, "y": y, "sample_weight": sample_weight, "offset": offset}
        by_set = {
            "sample_weight": sample_weight_eval_set,
            "offset": offset_eval_set,
            "group_id": group_id_eval_set,
        }
        return self._fit(call_of(train | {"group_id": group_id}, eval_set, init_model, **by_set))

    def _task(
        self, train: Given, evals: list[Given], init_model: Model | None, workers: Workers
    ) -> Task:
        first, *rest = (table.table(real_targets(table), 1) for table in (train, *evals))
        return Task(first, rest, LambdaMart(1), init_model=init_model)
