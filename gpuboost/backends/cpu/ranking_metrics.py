"""Metrics of the order in which scores put the rows: of a whole set, or of each query."""

import numpy as np

from gpuboost.backends.cpu.scales import WEIGHT_SCALE, fixed, weight_of
from gpuboost.backends.cpu.totals import accumulate, sums_of
from gpuboost.backends.structs import Draws, Measure, Measurement, Models, Queries, Ring, Rows
from gpuboost.model.links import Link, apply_link
from gpuboost.runtime.arithmetic import rank_discount
from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.tape import in_python
from gpuboost.runtime.threads import Threads


@in_python
def score_keys(
    cpu: Threads, job: Measurement, models: Models, first_row: int, keys: np.ndarray
) -> None:
    scores = models.eval_raw[:, job.begin - models.n_rows : job.end - models.n_rows]
    if job.link == Link.SOFTMAX:
        scores = apply_link(Link.SOFTMAX, scores.T).T
    sizes = np.abs(scores).view(np.int64)
    end_row = first_row + scores.shape[1]
    keys[:, :first_row] = keys[:, end_row:] = 0
    keys[:, first_row:end_row] = np.where(np.signbit(scores), -sizes, sizes)


def measure_sorted(
    cpu: Threads, job: Measurement, rows: Rows, keys: np.ndarray, ring: Ring, draws: Draws
) -> None:
    def measure_outputs(begin: int, end: int) -> None:
        for k in range(begin, end):
            _area(job, rows, k, keys[k], np.argsort(keys[k]), sums_of(job, ring, draws))

    cpu.spread(measure_outputs, job.width, 40 * rows.n_rows)


def measure_queries(
    cpu: Threads,
    job: Measurement,
    queries: Queries,
    rows: Rows,
    models: Models,
    ring: Ring,
    draws: Draws,
) -> None:
    if job.end > job.begin:
        cpu.call(_by_query, job, queries, rows, models.eval_raw[0], ring, draws)


@inline
def _label(link: int, targets: np.ndarray, k: int, row: int) -> float:
    """1 for a positive of output `k`, 0 for a negative, and NaN for a missing target."""
    if link == Link.SOFTMAX:
        return 1.0 if targets[0, row] == k else 0.0
    return np.float64(targets[k, row])


@jit
def _area(
    job: Measurement, rows: Rows, k: int, scores: np.ndarray, order: np.ndarray, out: np.ndarray
) -> None:
    """Add up each positive row's term.

    For AUC that is the fraction of negatives below it, counting ties as half. For PRECISION it is
    the fraction of positives among the rows that are not below it.
    """
    link, targets = job.link, rows.targets
    all_negatives = all_positives = 0
    for row in range(len(order)):
        label, weight = _label(link, targets, k, row), fixed(weight_of(rows, row), WEIGHT_SCALE)
        all_negatives += weight if label == 0 else 0
        all_positives += weight if label == 1 else 0
    negatives_below = positives_below = first = 0
    while first < len(order):
        after, tied_negatives, tied_positives = first, 0, 0
        while after < len(order) and scores[order[after]] == scores[order[first]]:
            label = _label(link, targets, k, order[after])
            weight = fixed(weight_of(rows, order[after]), WEIGHT_SCALE)
            tied_negatives += weight if label == 0 else 0
            tied_positives += weight if label == 1 else 0
            after += 1
        if job.measure == Measure.AUC:
            twice_below = 2 * negatives_below + tied_negatives
            fraction = twice_below * (0.5 / WEIGHT_SCALE) * job.parameters[k]
        else:
            hits = all_positives - positives_below
            fraction = hits / max(1, hits + all_negatives - negatives_below)
        for row in order[first:after]:
            if _label(link, targets, k, row) == 1:
                accumulate(out, k, np.float64(weight_of(rows, row)) * fraction)
        negatives_below += tied_negatives
        positives_below += tied_positives
        first = after


@inline
def _best_scores(scores: np.ndarray, best: np.ndarray) -> int:
    """Fill `best` in descending order, and say how far."""
    count = 0
    for score in scores:
        if count < len(best) or score > best[count - 1]:
            count = min(count + 1, len(best))
            at = count - 1
            while at and score > best[at - 1]:
                best[at] = best[at - 1]
                at -= 1
            best[at] = score
    return count


@inline
def _n_above(best: np.ndarray, count: int, score: float) -> int:
    above = 0
    while above < count:
        middle = (above + count) >> 1
        if best[middle] > score:
            above = middle + 1
        else:
            count = middle
    return above


@jit
def _by_query(
    job: Measurement, queries: Queries, rows: Rows, all_scores: np.ndarray, ring: Ring, draws: Draws
) -> None:
    """Tied rows share the ranks that they cover. For MAP, all have the precision of the last."""
    out = sums_of(job, ring, draws)
    best = np.empty(min(job.cutoff, len(all_scores)))
    # By the number of rows above a score: the rows that have it, and what each of them adds.
    n_tied, n_relevant = np.empty(len(best), np.int64), np.empty(len(best), np.int64)
    credits = np.empty(len(best))
    for query in range(queries.query_of[job.begin], queries.query_of[job.end - 1] + 1):
        first, last = queries.starts[query], queries.starts[query + 1]
        scores = all_scores[first - rows.n_rows : last - rows.n_rows]
        gains = rows.targets[0][first:last]
        count = _best_scores(scores, best)
        n_tied[:count] = n_relevant[:count] = 0
        for i in range(len(scores)):
            if scores[i] >= best[count - 1]:
                above = _n_above(best, count, scores[i])
                n_tied[above] += 1
                n_relevant[above] += gains[i] > 0
        hits = 0
        for above in range(count):
            tied, total = n_tied[above], 0.0
            hits += n_relevant[above]
            end = min(above + tied, job.cutoff)
            if job.measure == Measure.MAP:
                total = (end - above) * (hits / (above + tied))
            else:
                for rank in range(above, end):
                    total += rank_discount(rank)
            credits[above] = total / tied
        for i in range(len(scores)):
            if scores[i] >= best[count - 1] and gains[i] > 0:
                gain = 1.0 if job.measure == Measure.MAP else np.float64(gains[i])
                credit = credits[_n_above(best, count, scores[i])]
                accumulate(out, 0, gain * credit * job.parameters[query])
