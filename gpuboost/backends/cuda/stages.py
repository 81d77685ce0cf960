"""This class collects the CUDA stages. Each module launches the kernel file of its name, and
`backends/protocol.py` says what each stage does.
"""

from gpuboost.backends.cuda import (
    binning,
    buckets,
    bundles,
    frontier,
    gradients,
    histogram,
    leaves,
    levels,
    metrics,
    monotone,
    node_rows,
    partition,
    quantiles,
    quantize,
    ranking,
    ranking_metrics,
    scan,
    score,
    sparse,
    statistics,
    terms,
    unseen,
    update,
)
from gpuboost.runtime.launcher import Launcher


class Stages(Launcher):
    """Has one method for each stage of `Backend`."""

    sample_rows = binning.sample_rows
    find_borders = binning.find_borders
    hash_rows = binning.hash_rows
    bin_rows = binning.bin_rows
    bin_rotated = binning.bin_rotated
    bin_codes = binning.bin_codes
    find_clashes = bundles.find_clashes
    fill_tiles = bundles.fill_tiles
    stack_codes = levels.stack_codes
    count_levels = levels.count_levels
    number_levels = levels.number_levels
    pair_keys = levels.pair_keys
    number_keys = levels.number_keys
    level_totals = statistics.level_totals
    scan_levels = statistics.scan_levels
    statistic_borders = statistics.statistic_borders
    bin_statistics = statistics.bin_statistics
    bin_levels = statistics.bin_levels
    statistics = statistics.statistics
    term_sums = terms.term_sums
    rank_gradients = ranking.rank_gradients
    gradients = gradients.gradients
    quantize = quantize.quantize
    fill_buckets = buckets.fill_buckets
    build_histograms = histogram.build_histograms
    add_sparse_histograms = sparse.add_sparse_histograms
    decode_histograms = bundles.decode_histograms
    scan = scan.scan
    score = score.score
    route = partition.route
    partition = partition.partition
    open_nodes = frontier.open_nodes
    propose_splits = frontier.propose_splits
    pick_splits = frontier.pick_splits
    split_rows = node_rows.split_rows
    find_leaves = node_rows.find_leaves
    count_digits = quantiles.count_digits
    pick_digits = quantiles.pick_digits
    sum_leaves = leaves.sum_leaves
    leaf_values = leaves.leaf_values
    project = monotone.project
    advance = update.advance
    add_tree = update.add_tree
    shift_unseen = unseen.shift_unseen
    measure = metrics.measure
    measure_queries = ranking_metrics.measure_queries
    score_keys = ranking_metrics.score_keys
    measure_sorted = ranking_metrics.measure_sorted
