"""The settings that a run is given."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """How trees are grown, with nothing left to choose."""

    n_estimators: int
    learning_rate: float
    max_depth: int
    grow_policy: str
    boosting_type: str
    score_function: str
    reg_lambda: float
    min_split_gain: float
    min_child_weight: float
    subsample: float
    colsample_bylevel: float
    random_strength: float
    newton_steps: int
    max_bin: int
    max_ctr_complexity: int
    rotated_splits: bool
    date_instants: bool
