"""What the three boosting estimators share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuboost.cluster.workers import ALONE, Workers
from gpuboost.devices.choice import choose_backend
from gpuboost.estimators import saved
from gpuboost.estimators.arguments import (
    BySet,
    EvalSet,
    InitialModel,
    OpenedTable,
    TableArguments,
    arguments_by_table,
    initial_model,
    open_tables,
)
from gpuboost.estimators.keywords import keyword_errors
from gpuboost.estimators.splitters import index_pairs
from gpuboost.estimators.targets import describe_targets, named_targets, read_targets
from gpuboost.estimators.typed_bases import BaseEstimator
from gpuboost.metrics.requested import CustomMetric
from gpuboost.model.model import Model, load_model
from gpuboost.parameter_docs import described_as, with_arguments
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.files import PathLike
from gpuboost.tables.fields import ColumnReport
from gpuboost.tables.names import in_row_order, with_labels
from gpuboost.tables.opening import ByRow, OnCluster, TableLike, is_dask
from gpuboost.tables.values import Kind
from gpuboost.training.callbacks import Progress
from gpuboost.training.fit import fit
from gpuboost.training.parameters import Parameters, check_parameters
from gpuboost.training.result import Result
from gpuboost.training.task import Task

if TYPE_CHECKING:
    import shap

Auto = Literal["auto"]
EvalMetric = str | CustomMetric | Callable[..., float]


class Splitter(Protocol):
    """A cross-validation splitter, such as scikit-learn's `KFold`."""

    def split(self, X: Any, y: Any, groups: Any) -> Iterable[tuple[ByRow, ByRow]]: ...


@dataclass(kw_only=True, eq=False, repr=False)
class Booster(BaseEstimator):
    """The parameters and methods of all three estimators. `parameter_docs.py` explains them."""

    _target_kind: ClassVar[Kind] = "number"

    n_estimators: int | Auto = "auto"
    learning_rate: float | Auto = "auto"
    n_models: int = 1
    max_depth: int | Auto = "auto"
    max_leaves: int | Auto | None = "auto"
    grow_policy: str = "auto"
    boosting_type: str = "auto"
    score_function: str = "auto"
    reg_lambda: float | Auto = "auto"
    reg_alpha: float = 0.0
    shrink_to_parent: bool | Auto = "auto"
    min_split_gain: float = 0.0
    min_child_weight: float | Auto = "auto"
    min_samples_leaf: int | Auto = "auto"
    subsample: float | Auto = "auto"
    colsample_bytree: float | Auto = "auto"
    colsample_bylevel: float | Auto = "auto"
    random_strength: float | Auto = "auto"
    newton_steps: int | Auto = "auto"
    max_bin: int = 255
    cat_features: Iterable[str | int | bool] | None = None
    text_features: Iterable[str | int | bool] | None = None
    max_ctr_complexity: int | Auto = "auto"
    rotated_splits: bool | Auto = "auto"
    date_instants: bool | Auto = "auto"
    has_time: bool | Auto = "auto"
    monotone_constraints: Mapping[str, int] | Mapping[int, int] | Sequence[int] | None = None
    interaction_constraints: Sequence[Iterable[str | int]] | str | None = None
    eval_metric: EvalMetric | Sequence[EvalMetric] | None = None
    early_stopping_rounds: int | None = None
    validation_fraction: float | None = None
    validation_split: Literal["auto", "random", "adjacent", "last"] = "auto"
    cv: int | Splitter | Iterable[tuple[ByRow, ByRow]] | None = None
    return_train_score: bool = False
    callbacks: Sequence[Callable[[Progress], bool | None]] | None = None
    checkpoint_path: PathLike | None = None
    checkpoint_interval: float = 60.0
    random_state: int | np.random.RandomState | None = 0
    device: str = "auto"
    n_jobs: int | None = None
    verbose: bool | int | None = None

    @with_arguments
    def fit(
        self,
        X: TableLike,
        y: ByRow,
        sample_weight: ByRow | None = None,
        *,
        groups: ByRow | None = None,
        offset: ByRow | None = None,
        eval_set: EvalSet | None = None,
        sample_weight_eval_set: BySet | None = None,
        offset_eval_set: BySet | None = None,
        X_val: TableLike | None = None,
        y_val: ByRow | None = None,
        sample_weight_val: ByRow | None = None,
        init_model: InitialModel | None = None,
    ) -> Self:
        """Train, and return the estimator. After Ctrl-C, the estimator keeps the trees so far."""
        train = {"X": X, "y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups}
        validation = X_val, y_val, sample_weight_val
        by_set = {"sample_weight": sample_weight_eval_set, "offset": offset_eval_set}
        return self._fit(arguments_by_table(train, eval_set, validation, **by_set), init_model)

    @with_arguments
    def load_model(self, path: PathLike) -> Self:
        """Load a saved model into this estimator, and return the estimator. It also restores the
        parameters of training, so that a clone trains the same model. It keeps its own `device`,
        `n_jobs`, `verbose` and checkpoint. A file holds no functions, so a new fit needs them
        again."""
        model = load_model(path)
        wanted = saved.estimator_name(model)
        if wanted not in [kind.__name__ for kind in type(self).__mro__]:
            raise ValueError(f"{path} holds the model of a {wanted}. Load it with that.")
        self.set_params(**saved.parameters_of(model, self))
        self._adopt(saved.result_of(model))
        return self

    def set_params(self, **params: object) -> Self:
        """Set parameters of the constructor, and return the estimator."""
        if faults := keyword_errors(type(self), "__init__", params, self.get_params(deep=False)):
            raise ValueError(faults)
        return super().set_params(**params)

    def _fit(self, tables: list[TableArguments], initial: InitialModel | None) -> Self:
        """Train in this process or, if X is a Dask collection, on the current cluster."""
        init_model = initial_model(initial)
        X, parameters = tables[0]["X"], self._parameters(init_model)
        deliver = saved.recording(self, init_model, parameters.random_state, self._adopt)
        if is_dask(X) or isinstance(X, OnCluster):
            from gpuboost.estimators.on_dask.driver import fit_on_cluster

            # Workers get a copy without the callbacks, which run here, and without a fitted model.
            bare = type(self)(**self.get_params(deep=False) | {"callbacks": None})
            make_task = partial(bare._named_task, init_model=init_model)
            fit_on_cluster(parameters, make_task, tables, deliver)
        else:
            task = self._named_task(open_tables(tables), ALONE, init_model)
            backend = choose_backend(parameters.device, parameters.n_jobs, task.train.source.device)
            fit(parameters, task, backend, deliver)
        return self

    def _parameters(self, init_model: Model | None = None) -> Parameters:
        """Return the checked parameters, with the constraints that `init_model` hands down."""
        given = saved.to_train_with(self, init_model)
        for name in ("cat_features", "text_features", "monotone_constraints"):
            given[name] = with_labels(given[name])
        return check_parameters(given)

    def _named_task(
        self, tables: list[OpenedTable], workers: Workers, init_model: Model | None
    ) -> Task:
        """Return the task, with every table's targets in one order and read in one way."""
        kind, earlier = self._target_kind, () if init_model is None else init_model.ensemble.targets
        targets = describe_targets(tables[0].y, kind, earlier, workers)
        names = [field.name for field in targets]
        tables = [
            one._replace(y=read_targets(one.y, targets, kind, f"y{one.suffix}"), target_names=names)
            for one in tables
        ]
        task, folds = self._task(tables, workers, init_model), None
        if self.cv is not None and not isinstance(self.cv, Integral):
            folds = index_pairs(self.cv, tables[0], task.train.targets, workers)
        return replace(task, targets=targets, folds=folds)

    def _scored(self, X: TableLike, y: ByRow, sample_weight: Any) -> tuple[Any, Any]:
        """Return the targets and the weights of a `score`, matched and read as in training."""
        targets = self._fitted.ensemble.targets
        y = read_targets(named_targets(y, X), targets, self._target_kind, "y")
        return y, in_row_order(sample_weight, X, "sample_weight")

    def _task(self, tables: list[OpenedTable], workers: Workers, init_model: Model | None) -> Task:
        """Choose the loss, and read each table's y as the numbers that the loss takes."""
        raise NotImplementedError

    def _adopt(self, result: Result) -> None:
        """Set the fitted attributes, and drop those that only an earlier fit had."""
        for stale in ("feature_names_in_", "oob_improvement_", "cv_scores_", "oof_predictions_"):
            self.__dict__.pop(stale, None)
        self.model_ = result.model
        self.params_ = result.chosen
        self.device_ = result.device
        self.n_estimators_ = result.model.n_trees
        self.best_iteration_ = result.best_iteration
        self.evals_result_ = result.history
        self.learning_curves_ = result.curves
        self.validation_scores_ = result.validation_scores
        self.validation_split_ = result.validation_split
        self.n_features_in_ = len(result.model.feature_names)
        if result.model.ensemble.schema.named:
            self.feature_names_in_ = np.array(result.model.feature_names, object)
        if result.oob_improvement:
            self.oob_improvement_ = np.array(result.oob_improvement)
        if result.cv_scores is not None:
            self.cv_scores_ = result.cv_scores
        if result.oof_predictions is not None:
            self.oof_predictions_ = result.oof_predictions

    @property
    def _fitted(self) -> Model:
        check_is_fitted(self)
        self.model_.n_jobs = self.n_jobs
        return self.model_

    @property
    def columns_(self) -> list[ColumnReport]:
        """How each column is read, and whether it is used."""
        return self._fitted.columns

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's fraction of the gain of all splits."""
        return self._fitted.feature_importances_

    @described_as(Model.predict)
    def predict(
        self, X: TableLike, *, offset: ByRow | None = None, n_trees: int | None = None
    ) -> Array:
        return self._fitted.predict(X, offset=offset, n_trees=n_trees)

    @described_as(Model.predict_raw)
    def predict_raw(
        self, X: TableLike, *, offset: ByRow | None = None, n_trees: int | None = None
    ) -> Array:
        return self._fitted.predict_raw(X, offset=offset, n_trees=n_trees)

    @described_as(Model.staged_predict)
    def staged_predict(self, X: TableLike, *, offset: ByRow | None = None) -> Iterator[np.ndarray]:
        return self._fitted.staged_predict(X, offset=offset)

    @described_as(Model.staged_predict_raw)
    def staged_predict_raw(
        self, X: TableLike, *, offset: ByRow | None = None
    ) -> Iterator[np.ndarray]:
        return self._fitted.staged_predict_raw(X, offset=offset)

    @described_as(Model.apply)
    def apply(self, X: TableLike, *, n_trees: int | None = None) -> np.ndarray:
        return self._fitted.apply(X, n_trees=n_trees)

    @described_as(Model.shap_values)
    def shap_values(
        self, X: TableLike, *, n_trees: int | None = None, device: str | None = None
    ) -> np.ndarray:
        return self._fitted.shap_values(X, n_trees=n_trees, device=device)

    @described_as(Model.shap_interaction_values)
    def shap_interaction_values(self, X: TableLike, *, n_trees: int | None = None) -> np.ndarray:
        return self._fitted.shap_interaction_values(X, n_trees=n_trees)

    @described_as(Model.shap_explanation)
    def shap_explanation(self, X: TableLike, *, n_trees: int | None = None) -> "shap.Explanation":
        return self._fitted.shap_explanation(X, n_trees=n_trees)

    @described_as(Model.save_model)
    def save_model(self, path: PathLike) -> None:
        self._fitted.save_model(path)

    @described_as(Model.export_onnx)
    def export_onnx(self, path: PathLike) -> None:
        self._fitted.export_onnx(path)

    @described_as(Model.export_c)
    def export_c(self, path: PathLike) -> None:
        self._fitted.export_c(path)

    @described_as(Model.export_json)
    def export_json(self, path: PathLike) -> None:
        self._fitted.export_json(path)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags
