"""The device memory that a fit needs, checked before any of it is taken."""

from collections.abc import Iterator
from dataclasses import replace

from gpuboost.backends.plan import Plan
from gpuboost.backends.structs import SupportingModel
from gpuboost.backends.workspace import workspace_bytes
from gpuboost.data.sources import BATCH_CELLS
from gpuboost.training.categories import n_statistic_targets
from gpuboost.training.problem import Problem

_SMALLEST_HISTOGRAM_BYTES = 1 << 24


def needed_bytes(problem: Problem, plan: Plan) -> int:
    """The workspace, one batch of input, and what categories keep and use while sorting."""
    n_inputs = len(problem.schema.number_columns)
    need = workspace_bytes(plan) + min(BATCH_CELLS, plan.n_all_rows * n_inputs) * 12
    if n_categories := len(problem.schema.category_columns):
        amounts = 8 * (1 + n_statistic_targets(problem))
        need += plan.n_all_rows * (4 * n_categories + 8 * plan.n_permutations + 4 * amounts + 72)
    return need


def fitting_plan(problem: Problem, plan: Plan, n_fixed: int) -> Plan:
    """`plan`, with less room for histograms if need be. That costs time, and changes no tree.

    The features after the first `n_fixed` are combinations and rotated pairs.
    """
    free = problem.backend.free_bytes()
    if free is None:
        return plan
    while needed_bytes(problem, plan) > free and plan.histogram_bytes > _SMALLEST_HISTOGRAM_BYTES:
        plan = replace(plan, histogram_bytes=plan.histogram_bytes // 2)
    need = needed_bytes(problem, plan)
    if need <= free:
        return plan
    cures = [
        cure
        for cure, smaller in _smaller_plans(plan, n_fixed)
        if needed_bytes(problem, smaller) <= free
    ]
    cures += [f"about {int(plan.n_rows * 0.9 * free / need):,} rows"] * (need < 100 * free)
    cures.append('device="cpu"')
    raise MemoryError(
        f"This fit needs {need / 2**20:,.1f} MiB on {problem.backend.name}, which has "
        f"{free / 2**20:,.1f} MiB free. It would fit with: {'; or '.join(cures)}."
    )


def _smaller_plans(plan: Plan, n_fixed: int) -> Iterator[tuple[str, Plan]]:
    """Ever smaller plans, each with the settings that lead to it."""
    changes = []
    if plan.ordered:
        stride = plan.slots(len(plan.models)) - plan.models[-1].start
        whole = (
            SupportingModel(v * stride, plan.n_rows, plan.n_rows, v)
            for v in range(plan.n_permutations)
        )
        plan = replace(plan, models=tuple(whole), n_prefixes=1)
        changes.append('boosting_type="plain"')
        yield ", ".join(changes), plan
    if n_fixed < len(plan.features):
        plan = replace(plan, features=plan.features[: max(1, n_fixed)])
        changes.append("rotated_splits=False, max_ctr_complexity=1")
        yield ", ".join(changes), plan
    if plan.depth > 6:
        yield ", ".join([*changes, "max_depth=6"]), replace(plan, depth=6)
