"""One round of boosting. Plain mode is the case of one prefix whose body is all the rows."""

from gpuboost.backends.codes import Gradient
from gpuboost.backends.protocol import Backend
from gpuboost.backends.workspace import Workspace
from gpuboost.training.custom import fill_gradients
from gpuboost.training.evaluation import Evaluation
from gpuboost.training.losses import Custom, LambdaMart, Loss


def boost(backend: Backend, ws: Workspace, loss: Loss, steps: int, evaluation: Evaluation) -> None:
    """Grow one tree and add it to every model. Nothing here waits for the device."""
    take_gradients(backend, ws, loss)
    grow(backend, ws)
    fit_leaves(backend, ws, steps)
    for job in evaluation.oob_jobs[:1]:
        backend.measure(ws, job)
    backend.advance(ws, trial=False)
    for job in evaluation.oob_jobs[1:] + evaluation.jobs:
        backend.measure(ws, job)
    backend.record(ws)


def take_gradients(backend: Backend, ws: Workspace, loss: Loss) -> None:
    """For every prefix at that prefix's own predictions, and for the final models."""
    if isinstance(loss, Custom):
        fill_gradients(loss, ws)
    elif isinstance(loss, LambdaMart):
        backend.rank_gradients(ws)
    backend.gradients(ws, trial=False)
    backend.quantize(ws)


def grow(backend: Backend, ws: Workspace) -> None:
    """Level by level: leaves are fitted on each prefix's body and judged on its tail."""
    for level in range(ws.plan.depth):
        if level:
            backend.fill_buckets(ws, level)
        for group in ws.plan.groups:
            backend.build_histograms(ws, level, group)
            backend.scan(ws, level, group)
            backend.score(ws, level, group)
        backend.select(ws, level)
        backend.partition(ws, level)
    backend.route(ws)


def fit_leaves(backend: Backend, ws: Workspace, steps: int) -> None:
    """Give the structure to every model, with leaf values from its own body."""
    if ws.plan.gradient == Gradient.PINBALL:
        backend.select_quantiles(ws)
    backend.fit_leaves(ws, trial=False)
    for _ in range(steps - 1):
        backend.advance(ws, trial=True)
        backend.gradients(ws, trial=True)
        backend.fit_leaves(ws, trial=True)
    if ws.plan.constrained_outputs:
        backend.project(ws)
