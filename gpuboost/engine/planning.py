"""This module makes the plan of a run from its settings and its data."""

import math
from collections.abc import Sequence

from gpuboost.backends.protocol import GrowsWholeTrees
from gpuboost.backends.structs import EVERYTHING, SplitKind
from gpuboost.dataset.dataset import Dataset
from gpuboost.engine.plan import Plan
from gpuboost.engine.prefixes import supporting_models
from gpuboost.engine.rows import is_weighted
from gpuboost.engine.settings import Settings
from gpuboost.engine.waves import most_leaves, wave_sizes
from gpuboost.features.bundles import describe_numeric
from gpuboost.features.family import Family
from gpuboost.features.layout import FeatureLayout, FeatureShape
from gpuboost.model.links import Link
from gpuboost.problem.problem import Problem

MOST_SEARCHED = 4  # more outputs than this are searched through a sketch
PERMUTATIONS = 3  # with target statistics: the stored order, and two over which leaves are averaged
HISTOGRAM_BYTES = 1 << 30
MOST_BATCHED = 16  # candidates whose statistics are taken together; enough for a whole refresh
BUNDLING_ROWS = 8_192  # with fewer rows, decoding bundles costs more than bundling saves
_DEEP_SAVING = 32  # with more leaves than rows, keeping all parents for subtraction saves little


def make_plan(
    problem: Problem,
    dataset: Dataset,
    settings: Settings,
    families: Sequence[Family],
    n_metric_sums: int,
) -> Plan:
    """Return a run's plan, before any check of memory. `n_metric_sums` is `Logbook.n_sums`."""
    train, loss, n_sparse = dataset.train, problem.loss, len(dataset.sparse_binning.inputs)
    features = [shape for family in families for slot in family.slots for shape in slot]
    if not features:  # nothing varies, so no tree splits
        features = [FeatureShape(1, SplitKind.ORDINAL)]
    permuted = any(feature.per_permutation for feature in features) and not problem.has_time
    bundled = None
    if train.shard.total >= BUNDLING_ROWS:
        bundled = tuple(describe_numeric(dataset, dataset.workers))
    layout = FeatureLayout(
        features=tuple(features),
        n_numeric=len(dataset.bins),
        n_sparse=n_sparse,
        n_permutations=PERMUTATIONS if permuted else 1,
        numeric_bundled=bundled,
    )
    support = supporting_models(train, settings.boosting_type == "ordered", layout.n_permutations)
    symmetric = settings.grow_policy == "symmetric"
    n_leaves, sizes = most_leaves(settings), wave_sizes(settings)
    is_too_deep = symmetric and n_leaves > max(256, train.shard.total)
    if not symmetric:  # every leaf has a row
        n_leaves = max(2, min(n_leaves, train.shard.total))
        sizes = [min(size, n_leaves - 1) for size in sizes]
    constrained_outputs = 0
    if problem.constraints.directions:
        constrained_outputs = 1 if loss.link == Link.GAUSSIAN else loss.n_outputs
    return Plan(
        n_rows=len(train),
        n_total_rows=train.shard.total,
        n_eval_rows=dataset.n_all_rows - len(train),
        sharded=dataset.workers.count > 1,
        n_outputs=loss.n_outputs,
        n_searched=min(loss.n_outputs, MOST_SEARCHED),
        weighted=is_weighted(dataset),
        has_missing_targets=train.has_missing_targets,
        layout=layout,
        constraint_words=problem.constraints.n_words,
        models=support.models,
        n_prefixes=support.n_prefixes,
        ordered=support.ordered,
        n_trees=settings.n_estimators,
        depth=settings.max_depth,
        n_leaves=n_leaves,
        wave_sizes=tuple(sizes),
        symmetric=symmetric,
        in_one_call=isinstance(dataset.backend, GrowsWholeTrees),
        cosine=settings.score_function == "cosine",
        newton_steps=settings.newton_steps,
        rate=settings.learning_rate,
        l1=settings.reg_alpha / math.sqrt(problem.units.gain),
        l2=settings.reg_lambda,
        to_parent=settings.shrink_to_parent,
        min_split_gain=settings.min_split_gain / problem.units.gain,
        min_child_weight=settings.min_child_weight,
        min_samples_leaf=settings.min_samples_leaf,
        random_strength=settings.random_strength,
        row_threshold=math.ceil(settings.subsample * EVERYTHING),
        tree_column_threshold=math.ceil(settings.colsample_bytree * EVERYTHING),
        depth_column_threshold=math.ceil(settings.colsample_bylevel * EVERYTHING),
        gradient=loss.gradient,
        max_step=loss.max_step,
        may_need_30_bits=train.weights is not None or not loss.bounded,
        constrained_outputs=constrained_outputs,
        n_metric_sums=n_metric_sums,
        n_threads=dataset.backend.n_threads,
        histogram_bytes=HISTOGRAM_BYTES // (_DEEP_SAVING if is_too_deep else 1),
        batch_size=usual_batch_size(dataset),
    )


def usual_batch_size(dataset: Dataset) -> int:
    """Return how many columns or combinations get their statistics together, if memory allows."""
    n_pairs = len(dataset.codes) * (len(dataset.codes) + len(dataset.bins))
    fitting = dataset.backend.batch_rows // (dataset.n_all_rows + 1)
    return max(1, min(MOST_BATCHED, n_pairs, fitting))
