"""The estimators' parameters, as options of `gpuboost fit`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gpuboost.cli.options import Jobs

Names = list[str] | None


@dataclass(frozen=True)
class Settings:
    """None leaves the choice to the estimator. `docs/parameters.md` describes each."""

    loss: str | None = None
    quantile: Annotated[list[float] | None, Option(help="Repeatable.")] = None
    quantile_shift: Annotated[list[float] | None, Option(help="Repeatable.")] = None
    huber_delta: float | None = None
    tweedie_power: float | None = None
    class_weight: Annotated[str | None, Option(help="balanced")] = None
    n_estimators: int | None = None
    learning_rate: float | None = None
    max_depth: int | None = None
    grow_policy: Annotated[str | None, Option(help="symmetric or depthwise")] = None
    boosting_type: Annotated[str | None, Option(help="ordered or plain")] = None
    score_function: Annotated[str | None, Option(help="gain or cosine")] = None
    reg_lambda: float | None = None
    min_split_gain: float | None = None
    min_child_weight: float | None = None
    subsample: float | None = None
    colsample_bylevel: float | None = None
    random_strength: float | None = None
    newton_steps: int | None = None
    max_bin: int | None = None
    max_ctr_complexity: int | None = None
    rotated_splits: bool | None = None
    date_instants: bool | None = None
    has_time: Annotated[
        bool | None, Option(help="Whether the rows are in time order; by default, as dates show.")
    ] = None
    eval_metric: Annotated[Names, Option(help="Repeatable; the last decides.")] = None
    early_stopping_rounds: int | None = None
    validation_fraction: float | None = None
    checkpoint_path: Path | None = None
    random_state: int | None = None
    device: Annotated[str | None, Option(help="auto, cpu, cuda or cuda:N")] = None
    n_jobs: Jobs = None
    verbose: Annotated[bool | None, Option(help="Show progress; by default on a terminal.")] = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}
