"""This module checks the memory that a fit needs on its device, before any is taken."""

from collections.abc import Iterator
from dataclasses import replace

from gpuboost.backends.feature_structs import FITS
from gpuboost.backends.layout import aligned
from gpuboost.backends.protocol import Backend
from gpuboost.backends.structs import SupportingModel
from gpuboost.cluster.workers import Workers
from gpuboost.dataset.binning import sample_size
from gpuboost.dataset.dataset import Dataset
from gpuboost.engine.plan import Plan
from gpuboost.engine.rows import STEP_ROWS
from gpuboost.engine.scratch import scratch_bytes
from gpuboost.features.statistics import n_statistic_targets
from gpuboost.problem.problem import Problem
from gpuboost.tables.schema import Schema
from gpuboost.tables.sources import BATCH_CELLS

_SMALL_TABLES_BYTES = 1 << 16
_SMALLEST_HISTOGRAM_BYTES = 1 << 24


def check_reading(backend: Backend, schema: Schema, n_rows: int, n_sparse: int) -> None:
    """Raise a MemoryError if not even reading the table fits.

    Any fit needs a batch of raw rows, and either the sample for borders or the binned table twice.
    """
    n_inputs, free = len(schema.number_columns) - n_sparse, backend.free_bytes()
    table = n_rows * (n_inputs + 4 * len(schema.category_columns))
    sample = 8 * n_inputs * min(n_rows, sample_size(n_inputs))
    need = 8 * min(BATCH_CELLS, n_rows * n_inputs) + max(sample, 2 * table)
    if need > free:
        raise _shortage(backend, need, free, ["fewer rows or columns"], "at least ")


def run_bytes(problem: Problem, dataset: Dataset, plan: Plan) -> int:
    """Return the memory that a run needs beyond its dataset, at its peak."""
    n_positions, n_targets = plan.n_positions(len(plan.models)), dataset.train.targets.shape[1]
    bins = (plan.layout.n_columns - plan.layout.n_numeric) * plan.stride
    bins += sum(plan.layout.tile_widths) * plan.n_rows
    state = plan.n_outputs * (4 * n_positions + 8 * plan.n_eval_rows)
    need = scratch_bytes(plan) + bins + state + 4 * plan.stride * (n_targets + plan.weighted)
    need += _SMALL_TABLES_BYTES + 8 * plan.n_outputs * min(plan.n_all_rows, STEP_ROWS)  # in transit
    if problem.loss.ranks:
        need += 4 * (2 * n_positions + plan.stride)
    for terms in dataset.terms:
        need += 5 * terms.nnz + 25 * plan.n_all_rows + 12 * FITS * terms.shape[1]
    if dataset.sparse_bins is not None:
        need += 5 * dataset.sparse_bins.nnz + 8 * plan.n_all_rows
    if len(dataset.codes):
        amounts = 8 * (1 + n_statistic_targets(problem))
        need += plan.n_all_rows * plan.batch_size * (5 * amounts + 64)
    return need


def fitting_plan(problem: Problem, dataset: Dataset, plan: Plan, n_fixed: int) -> Plan:
    """Return `plan`, with smaller batches and less room for histograms if memory is short.

    That changes no tree. If it is not enough, raise a MemoryError that says what would fit. All but
    `n_fixed` of the features are combinations and rotated pairs.
    """
    free = dataset.backend.free_bytes()
    while plan.batch_size > 1 and run_bytes(problem, dataset, plan) > free:
        plan = replace(plan, batch_size=plan.batch_size // 2)
    least = _SMALLEST_HISTOGRAM_BYTES
    while plan.histogram_bytes > least and run_bytes(problem, dataset, plan) > free:
        plan = replace(plan, histogram_bytes=plan.histogram_bytes // 2)
    need = run_bytes(problem, dataset, plan)
    if need <= free:
        return _agreed(plan, dataset.workers)
    smaller = _smaller_plans(plan, n_fixed)
    cures = [cure for cure, other in smaller if run_bytes(problem, dataset, other) <= free]
    held = dataset.bins.nbytes + dataset.codes.nbytes
    no_rows = tuple(SupportingModel(0, 0, 0, model.permutation) for model in plan.models)
    fixed = run_bytes(problem, dataset, replace(plan, n_rows=0, n_eval_rows=0, models=no_rows))
    if fixed < free + held:
        fraction = (free + held - fixed) / (need + held - fixed)
        cures.append(f"about {int(0.9 * fraction * plan.n_rows):,} rows")
    raise _shortage(dataset.backend, need + held, free + held, cures)


def _agreed(plan: Plan, workers: Workers) -> Plan:
    """Return the plan with the smallest batches of any worker, since workers add up their sums."""
    by_worker = workers.gather((plan.histogram_bytes, plan.batch_size))
    histogram_bytes, batch_size = map(min, zip(*by_worker, strict=True))
    if (histogram_bytes, batch_size) == (plan.histogram_bytes, plan.batch_size):
        return plan
    return replace(plan, histogram_bytes=histogram_bytes, batch_size=batch_size)


def _shortage(
    backend: Backend, need: int, free: int, cures: list[str], bound: str = ""
) -> MemoryError:
    elsewhere = "more memory" if backend.name == "cpu" else 'device="cpu"'
    cures = [*cures, elsewhere, "more workers of a Dask cluster (docs/clusters.md)"]
    return MemoryError(
        f"This fit needs {bound}{need / 2**20:,.1f} MiB on {backend.name}, which has "
        f"{free / 2**20:,.1f} MiB free. It would fit with: {'; or '.join(cures)}."
    )


def _smaller_plans(plan: Plan, n_fixed: int) -> Iterator[tuple[str, Plan]]:
    """Yield ever smaller plans, each with the parameters that would lead to it."""
    changes, n = [], plan.n_rows
    if plan.ordered:
        permutations = range(plan.layout.n_permutations)
        models = (SupportingModel(p * aligned(n), n, n, p) for p in permutations)
        plan = replace(plan, models=tuple(models), n_prefixes=1, ordered=False)
        changes.append('boosting_type="plain"')
        yield ", ".join(changes), plan
    if n_fixed < len(plan.layout.features):
        dense = plan.layout.features[: max(1, n_fixed - plan.layout.n_sparse)]
        features = dense + plan.layout.features[plan.layout.n_dense :]
        plan = replace(plan, layout=replace(plan.layout, features=features))
        changes.append("rotated_splits=False, max_ctr_complexity=1")
        yield ", ".join(changes), plan
    if plan.n_leaves > 64:
        sizes = tuple(1 << depth for depth in range(6))
        smaller = replace(plan, depth=6, n_leaves=64, wave_sizes=sizes)
        yield ", ".join([*changes, "max_depth=6"]), smaller
