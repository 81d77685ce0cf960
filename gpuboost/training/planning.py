"""From settings and data to a plan, and a workspace ready for the first tree."""

import math

import numpy as np

from gpuboost.backends.plan import Plan
from gpuboost.backends.structs import EVERYTHING
from gpuboost.backends.workspace import Workspace
from gpuboost.model.links import Link
from gpuboost.runtime.arithmetic import exp, rank_discount
from gpuboost.runtime.single import narrowed
from gpuboost.training.examples import Selection
from gpuboost.training.features import Layout
from gpuboost.training.parameters import Settings
from gpuboost.training.permutations import cut_segments
from gpuboost.training.problem import Problem
from gpuboost.training.ranking import group_starts, ideal_gains

MOST_SEARCHED = 4  # more outputs than this are searched through a sketch
LEAF_VIEWS = 2  # permutations over which leaf values are averaged
HISTOGRAM_BYTES = 1 << 30
_STEP = 1 << 22  # rows converted at a time, to bound the temporaries


def make_plan(
    problem: Problem, settings: Settings, layout: Layout, selections: list[Selection], n_sums: int
) -> Plan:
    """`selections` holds the training rows as they will be stored, then the evaluation sets."""
    stored, loss = selections[0], problem.loss
    permuted = any(feature.per_permutation for feature in layout.features) and not problem.has_time
    ordered = settings.boosting_type == "ordered"
    segments, n_prefixes = cut_segments(stored, ordered, 1 + LEAF_VIEWS * permuted)
    ranking = stored.examples.groups is not None
    weighted = any(one.weights is not None for one in selections)
    constrained = 1 if loss.link == Link.GAUSSIAN else loss.n_outputs
    return Plan(
        n_rows=len(stored),
        n_eval_rows=sum(map(len, selections[1:])),
        n_targets=stored.examples.targets.shape[1],
        n_outputs=loss.n_outputs,
        n_searched=min(loss.n_outputs, MOST_SEARCHED),
        weighted=weighted,
        n_queries=sum(one.n_blocks for one in selections) * ranking,
        features=tuple(layout.features),
        constraint_words=problem.constraints.n_words,
        models=tuple(segments),
        n_numeric=len(problem.binning.inputs),
        n_threads=problem.backend.n_threads,
        n_prefixes=n_prefixes,
        first_final=min(n_prefixes, len(segments) - 1),
        n_trees=settings.n_estimators,
        depth=settings.max_depth,
        symmetric=settings.grow_policy == "symmetric",
        cosine=settings.score_function == "cosine",
        seed=problem.seed,
        rate=settings.learning_rate,
        l2=settings.reg_lambda,
        min_split_gain=settings.min_split_gain / problem.units.gain,
        min_child_weight=settings.min_child_weight,
        row_threshold=math.ceil(settings.subsample * EVERYTHING),
        column_threshold=math.ceil(settings.colsample_bylevel * EVERYTHING),
        gradient=loss.gradient,
        max_step=loss.max_step,
        may_widen=stored.weights is not None or not loss.bounded,
        constrained_outputs=constrained * bool(problem.constraints.directions),
        n_metric_sums=n_sums,
        histogram_bytes=HISTOGRAM_BYTES,
    )


def prepare(
    problem: Problem, settings: Settings, plan: Plan, selections: list[Selection]
) -> Workspace:
    """A workspace with everything but the bins in it."""
    backend = problem.backend
    ws = Workspace(plan, backend.zeros)
    table = [(f.n_bins, f.candidates, f.direction) for f in plan.features] + [(0, 0, 0)]
    ws.search.features[...] = backend.put(
        np.column_stack([plan.candidate_starts, table]).astype(np.int32)
    )
    ws.bins.column_of[...] = backend.put(plan.column_of)
    ws.models.table[...] = backend.put(np.array(plan.models, np.int64))
    ws.nodes.parts[...] = backend.put(np.array(plan.parts, np.int64))
    parameters = problem.loss.parameters(problem.units)
    ws.objective.parameters[...] = backend.put(narrowed(parameters))
    ws.quantiles.levels[...] = backend.put(parameters)
    ws.draws.tree[...] = -1
    ws.search.noise[...] = backend.put(_noise(plan) * settings.random_strength)
    first = 0
    for selection in selections:
        _write_rows(problem, ws, selection, first)
        first += len(selection)
    if plan.n_queries:
        starts = group_starts(selections)
        ideal = np.concatenate([ideal_gains(one, None) for one in selections])
        groups = np.repeat(np.arange(plan.n_queries, dtype=np.int32), np.diff(starts))
        ws.queries.starts[...] = backend.put(starts)
        ws.queries.query_of[:first] = backend.put(groups)
        ws.queries.scales[...] = backend.put(narrowed(1 / np.where(ideal > 0, ideal, np.inf)))
        discounts = [rank_discount(rank) for rank in range(np.diff(starts).max())]
        ws.queries.discounts[: len(discounts)] = backend.put(np.array(discounts, np.float32))
    return ws


def _noise(plan: Plan) -> np.ndarray:
    """Near 1 while the model is coarse, and fading once trees * rate passes ln(rows)."""
    fade = np.cumprod(np.full(plan.n_trees, exp(-plan.rate)))
    room = plan.n_rows * np.where(fade < 1e-100, 0.0, fade)
    return room / (1 + room)


def _write_rows(problem: Problem, ws: Workspace, selection: Selection, first: int) -> None:
    """Targets, weights and starting predictions, in the units of training."""
    put, units, plan = problem.backend.put, problem.units, ws.plan
    targets, weights, offset = selection.targets, selection.weights, selection.offset
    for begin in range(0, len(selection), _STEP):
        end = min(begin + _STEP, len(selection))
        rows = slice(first + begin, first + end)
        ws.rows.targets[:, rows] = put(
            _narrow((targets[begin:end] - units.target_shift) / units.target_scale)
        )
        if plan.weighted:
            ws.rows.weights[rows] = 1.0 if weights is None else put(_narrow(weights[begin:end]))
        start = problem.bias + (np.zeros((1, 1)) if offset is None else offset[begin:end])
        start = (start + (problem.margin if first else 0.0) - units.shift) / units.scale
        if first:
            ws.models.eval_raw[:, rows.start - plan.n_rows : rows.stop - plan.n_rows] = put(start.T)
        for segment in () if first else plan.models:
            if (count := min(end, segment.length) - begin) > 0:
                at = segment.start + begin
                ws.models.raw[:, at : at + count] = put(_narrow(start[:count]))


def _narrow(by_row: np.ndarray) -> np.ndarray:
    """As float32 without denormals, with rows last."""
    return narrowed(by_row).T
