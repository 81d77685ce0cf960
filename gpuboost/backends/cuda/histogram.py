"""Launches of `kernels/histogram.cu`."""

from gpuboost.backends.plan import Group
from gpuboost.backends.workspace import Workspace
from gpuboost.runtime.launcher import Launcher

SHARED_BYTES = 2 * 256 * 32 * 4  # all that sm_75 has
_LEAST_SHARE = 1024  # as in the kernel


def build_histograms(gpu: Launcher, ws: Workspace, level: int, group: Group) -> None:
    plan, per_part, width = ws.plan, ws.plan.buckets_a_part(level), ws.plan.tile_width
    n_tiles = -(-group.end // width) - group.begin // width
    most_entries = len(ws.bucket_rows) if level else ws.packed.shape[1]
    grid = _shares(gpu, n_tiles * plan.n_searched, most_entries), n_tiles, len(ws.packed)
    buckets = len(plan.parts) * per_part, per_part, ws.parts, ws.bucket_starts if level else None
    entries = ws.bucket_rows, ws.bucket_packed, ws.packed, ws.packed.shape[1]
    bins = ws.tiles, plan.n_rows, width, ws.features, *group
    out = plan.n_searched, ws.state, ws.histograms, ws.histograms.shape[1]
    threads = gpu.shapes.histogram_threads
    gpu.launch(
        "histogram.build_histograms",
        grid,
        threads,
        *buckets,
        *entries,
        *bins,
        *out,
        shared=SHARED_BYTES,
    )


def _shares(gpu: Launcher, layers: int, most_entries: int) -> int:
    """Blocks for each layer: the fewest that waste under a tenth of the device's last wave."""
    resident = gpu.n_sms * gpu.shapes.histogram_blocks_per_sm
    most = max(1, most_entries // _LEAST_SHARE)
    for waves in range(1, 10):
        shares = waves * resident // layers
        if shares * layers >= 0.9 * waves * resident:
            return min(shares, most)
    return min(max(1, 10 * resident // layers), most)
