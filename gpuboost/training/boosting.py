"""One round of boosting. Plain mode is the case of one prefix whose body is all the rows."""

from gpuboost.backends.protocol import Backend
from gpuboost.backends.workspace import Workspace
from gpuboost.training.evaluation import Evaluation


def boost(backend: Backend, ws: Workspace, steps: int, evaluation: Evaluation) -> None:
    """Grow one tree and add it to every model. Nothing here waits for the device."""
    if ws.plan.n_queries:
        backend.rank_gradients(ws.queries, ws.rows, ws.models, ws.gradients)
    backend.gradients(ws.objective, ws.rows, ws.models, ws.gradients, ws.draws, False)
    backend.quantize(ws.models, ws.gradients, ws.packed, ws.draws)
    grow(backend, ws)
    fit_leaves(backend, ws, steps)
    evaluation.measure(ws, evaluation.oob_jobs[:1])
    backend.add_tree(ws.models, ws.nodes, ws.leaves, ws.gradients, ws.ring, ws.draws)
    evaluation.measure(ws, evaluation.oob_jobs[1:] + evaluation.jobs)


def grow(backend: Backend, ws: Workspace) -> None:
    """Level by level: leaves are fitted on each prefix's body and judged on its tail."""
    for level in range(ws.plan.depth):
        if level:
            backend.fill_buckets(ws.nodes, ws.packed, ws.buckets, level)
        for band in ws.plan.bands:
            backend.build_histograms(
                ws.tiles, ws.packed, ws.nodes, ws.buckets, ws.histograms, level, band
            )
            backend.scan(ws.histograms, ws.nodes, level, band)
            backend.score(ws.search, ws.histograms, ws.nodes, ws.packed, ws.draws, level, band)
        backend.partition(ws.search, ws.bins, ws.nodes, level)
    backend.route(ws.bins, ws.nodes)


def fit_leaves(backend: Backend, ws: Workspace, steps: int) -> None:
    """Give the structure to every model, with leaf values from its own body."""
    if ws.quantiles.selects:
        for shift in (24, 16, 8, 0):
            backend.count_digits(ws.quantiles, ws.rows, ws.models, ws.nodes, ws.draws, shift)
            backend.pick_digits(ws.quantiles, ws.leaves, ws.models, shift)
    for step in range(steps):
        refining, rate = step > 0, ws.plan.rate if step == steps - 1 else 1.0
        if refining:
            backend.advance(ws.models, ws.nodes, ws.leaves, ws.gradients)
            backend.gradients(ws.objective, ws.rows, ws.models, ws.gradients, ws.draws, True)
        backend.sum_leaves(ws.leaves, ws.gradients, ws.rows, ws.models, ws.nodes, ws.draws)
        backend.leaf_values(ws.leaves, ws.gradients, ws.quantiles, ws.models, refining, rate)
    if ws.plan.constrained_outputs:
        backend.project(ws.leaves, ws.search, ws.nodes, ws.models, ws.projection, ws.plan.rate)
