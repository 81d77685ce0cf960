"""What the three boosting estimators share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuboost.cluster.workers import ALONE, Workers
from gpuboost.data.opening import ByRow, OnCluster, TableLike, is_dask
from gpuboost.devices.choice import choose_backend
from gpuboost.estimators.arguments import Call, EvalSet, Given, InitialModel, call_of
from gpuboost.model.model import Model
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.files import PathLike
from gpuboost.training.callbacks import Progress
from gpuboost.training.fit import Result, fit
from gpuboost.training.metrics import CustomMetric
from gpuboost.training.parameters import Parameters, check_parameters
from gpuboost.training.task import Task

Auto = Literal["auto"]


@dataclass(kw_only=True, eq=False, repr=False)
class Booster(BaseEstimator):
    """`docs/parameters.md` describes each parameter. "auto" is chosen from the data, and `params_`
    says what was chosen."""

    n_estimators: int | Auto = "auto"
    learning_rate: float | Auto = "auto"
    max_depth: int | Auto = "auto"
    grow_policy: str = "auto"
    boosting_type: str = "auto"
    score_function: str = "auto"
    reg_lambda: float | Auto = "auto"
    min_split_gain: float = 0.0
    min_child_weight: float | Auto = "auto"
    subsample: float | Auto = "auto"
    colsample_bylevel: float | Auto = "auto"
    random_strength: float | Auto = "auto"
    newton_steps: int | Auto = "auto"
    max_bin: int = 255
    cat_features: Iterable[str | int] | None = None
    text_features: Iterable[str | int] | None = None
    max_ctr_complexity: int | Auto = "auto"
    rotated_splits: bool | Auto = "auto"
    date_instants: bool | Auto = "auto"
    has_time: bool | Auto = "auto"
    monotone_constraints: Mapping[str, int] | Mapping[int, int] | Sequence[int] | None = None
    interaction_constraints: Sequence[Iterable[str | int]] | str | None = None
    eval_metric: str | CustomMetric | Sequence[str | CustomMetric] | None = None
    early_stopping_rounds: int | None = None
    validation_fraction: float | None = None
    callbacks: Sequence[Callable[[Progress], bool | None]] | None = None
    checkpoint_path: PathLike | None = None
    checkpoint_interval: float = 60.0
    random_state: int | np.random.RandomState | None = 0
    device: str = "auto"
    n_jobs: int | None = None
    verbose: bool | None = None

    def fit(
        self,
        X: TableLike,
        y: ByRow,
        sample_weight: ByRow | None = None,
        *,
        groups: ByRow | None = None,
        eval_set: EvalSet | None = None,
        sample_weight_eval_set: Sequence[ByRow | None] | None = None,
        offset: ByRow | None = None,
        offset_eval_set: Sequence[ByRow | None] | None = None,
        init_model: InitialModel | None = None,
    ) -> Self:
        """Train on a frame, an array, a sparse matrix, a Parquet path, or a Dask collection.

        `groups` marks rows that belong together, such as a customer's, where the model is for new
        groups. With a path or a Dask frame, it and `y`, `sample_weight` and `offset` may name
        columns. `eval_set` is a pair (X, y) or a list of pairs; the other `_eval_set` arguments
        have an entry for each.

        `offset` is added to the raw output, such as the logarithm of an exposure. `init_model` is
        a model, an estimator or a file, to which the new trees are added.
        """
        train = {"X": X, "y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups}
        by_set = {"sample_weight": sample_weight_eval_set, "offset": offset_eval_set}
        return self._fit(call_of(train, eval_set, init_model, **by_set))

    def _fit(self, call: Call) -> Self:
        if is_dask(call.tables[0]["X"]) or isinstance(call.tables[0]["X"], OnCluster):
            from gpuboost.estimators.on_dask.driver import fit_on_cluster

            # What workers need of this estimator leaves out its callbacks, and any earlier model.
            bare = type(self)(**self.get_params(deep=False) | {"callbacks": None})
            fit_on_cluster(self._parameters(), bare._task, call, self._adopt)
            return self
        train, evals = call.opened()
        parameters, task = self._parameters(), self._task(train, evals, call.init_model, ALONE)
        backend = choose_backend(parameters.device, parameters.n_jobs, train.source.device)
        fit(parameters, task, backend, self._adopt)
        return self

    def _parameters(self) -> Parameters:
        return check_parameters(self.get_params(deep=False))

    def _task(
        self, train: Given, evals: list[Given], init_model: Model | None, workers: Workers
    ) -> Task:
        raise NotImplementedError

    def _adopt(self, result: Result) -> None:
        for stale in ("feature_names_in_", "oob_improvement_"):
            self.__dict__.pop(stale, None)
        self.model_ = result.model
        self.params_ = result.chosen
        self.columns_ = result.model.columns
        self.device_ = result.device
        self.n_estimators_ = result.model.n_trees
        self.best_iteration_ = result.best_iteration
        self.evals_result_ = result.history
        self.validation_scores_ = result.validation_scores
        self.n_features_in_ = len(result.model.feature_names)
        if result.model.ensemble.schema.named:
            self.feature_names_in_ = np.array(result.model.feature_names, object)
        if result.oob_improvement:
            self.oob_improvement_ = np.array(result.oob_improvement)

    @property
    def _fitted(self) -> Model:
        check_is_fitted(self)
        self.model_.n_jobs = self.n_jobs
        return self.model_

    @property
    def feature_importances_(self) -> np.ndarray:
        return self._fitted.feature_importances_

    def predict(self, X: TableLike, *, offset: ByRow | None = None) -> Array:
        """Labels or values: (rows,), or (rows, outputs) for several targets or quantiles."""
        return self._fitted.predict(X, offset=offset)

    def staged_predict(self, X: TableLike, *, offset: ByRow | None = None) -> Iterator[np.ndarray]:
        return self._fitted.staged_predict(X, offset=offset)

    def shap_values(self, X: TableLike) -> np.ndarray:
        return self._fitted.shap_values(X)

    def save_model(self, path: PathLike) -> None:
        self._fitted.save_model(path)

    def export_onnx(self, path: PathLike) -> None:
        self._fitted.export_onnx(path)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags
