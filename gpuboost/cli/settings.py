"""The estimators' parameters, as options of `gpuboost fit`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gpuboost.cli.options import Jobs
from gpuboost.parameter_docs import PARAMETERS

Names = list[str] | None


def _option(name: str, more: str = "") -> Any:
    return Option(help=f"{PARAMETERS[name].replace('`', '')} {more}".strip())


@dataclass(frozen=True)
class EstimatorOptions:
    """The options that set the estimator's parameters. None leaves the choice to the estimator."""

    loss: Annotated[
        str | None, Option(help="The loss, such as quantile or aft. See docs/parameters.md.")
    ] = None
    quantile: Annotated[list[float] | None, _option("quantile", "Repeatable.")] = None
    quantile_shift: Annotated[list[float] | None, _option("quantile_shift", "Repeatable.")] = None
    huber_delta: Annotated[float | None, _option("huber_delta")] = None
    tweedie_power: Annotated[float | None, _option("tweedie_power")] = None
    aft_loss_distribution: Annotated[str | None, _option("aft_loss_distribution")] = None
    aft_loss_distribution_scale: Annotated[float | None, _option("aft_loss_distribution_scale")] = (
        None
    )
    n_estimators: Annotated[int | None, _option("n_estimators")] = None
    learning_rate: Annotated[float | None, _option("learning_rate")] = None
    n_models: Annotated[int | None, _option("n_models")] = None
    max_depth: Annotated[int | None, _option("max_depth")] = None
    max_leaves: Annotated[int | None, _option("max_leaves")] = None
    grow_policy: Annotated[str | None, _option("grow_policy")] = None
    boosting_type: Annotated[str | None, _option("boosting_type")] = None
    score_function: Annotated[str | None, _option("score_function")] = None
    reg_lambda: Annotated[float | None, _option("reg_lambda")] = None
    reg_alpha: Annotated[float | None, _option("reg_alpha")] = None
    shrink_to_parent: Annotated[bool | None, _option("shrink_to_parent")] = None
    min_split_gain: Annotated[float | None, _option("min_split_gain")] = None
    min_child_weight: Annotated[float | None, _option("min_child_weight")] = None
    min_samples_leaf: Annotated[int | None, _option("min_samples_leaf")] = None
    subsample: Annotated[float | None, _option("subsample")] = None
    colsample_bytree: Annotated[float | None, _option("colsample_bytree")] = None
    colsample_bylevel: Annotated[float | None, _option("colsample_bylevel")] = None
    random_strength: Annotated[float | None, _option("random_strength")] = None
    newton_steps: Annotated[int | None, _option("newton_steps")] = None
    max_bin: Annotated[int | None, _option("max_bin")] = None
    max_ctr_complexity: Annotated[int | None, _option("max_ctr_complexity")] = None
    rotated_splits: Annotated[bool | None, _option("rotated_splits")] = None
    date_instants: Annotated[bool | None, _option("date_instants")] = None
    early_stopping_rounds: Annotated[int | None, _option("early_stopping_rounds")] = None
    validation_fraction: Annotated[float | None, _option("validation_fraction")] = None
    validation_split: Annotated[str | None, _option("validation_split")] = None
    cv: Annotated[int | None, Option(help="Also cross-validate with this many folds.")] = None
    checkpoint_path: Annotated[Path | None, _option("checkpoint_path")] = None
    checkpoint_interval: Annotated[float | None, _option("checkpoint_interval")] = None
    random_state: Annotated[int | None, _option("random_state")] = None
    device: Annotated[str | None, _option("device")] = None
    class_weight: Annotated[str | None, Option(help="balanced weighs all classes alike.")] = None
    has_time: Annotated[
        bool | None, Option(help="Whether the rows are in time order. See docs/validation.md.")
    ] = None
    eval_metric: Annotated[Names, Option(help="Repeatable; early stopping uses the last.")] = None
    n_jobs: Jobs = None
    verbose: Annotated[bool | None, Option(help="Show progress; by default on a terminal.")] = None
    log_every: Annotated[int | None, Option(help="Log a line after every N trees.")] = None

    def given(self) -> dict[str, Any]:
        """Return the parameters that the user set, by the estimator's names."""
        found = {name: value for name, value in asdict(self).items() if value is not None}
        if "log_every" in found:
            found["verbose"] = found.pop("log_every")
        return found
