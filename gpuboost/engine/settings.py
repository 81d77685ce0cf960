"""These are the settings that a run is given."""

from dataclasses import dataclass

from gpuboost import limits

LEAF_WISE_DEPTH = limits.NODE_DEPTH  # the usual `max_depth` of a leaf-wise tree


@dataclass(frozen=True)
class Settings:
    """Says how trees are grown, with every default and tuned value already resolved."""

    n_estimators: int
    learning_rate: float
    max_depth: int
    max_leaves: int | None  # None leaves the bound to `max_depth`
    grow_policy: str
    boosting_type: str
    score_function: str
    reg_lambda: float
    reg_alpha: float
    shrink_to_parent: bool
    min_split_gain: float
    min_child_weight: float
    min_samples_leaf: int
    subsample: float
    colsample_bytree: float
    colsample_bylevel: float
    random_strength: float
    newton_steps: int
    max_bin: int
    max_ctr_complexity: int
    rotated_splits: bool
    date_instants: bool
