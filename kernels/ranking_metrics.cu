// Metrics of the order in which scores put the rows: of a whole set, or of each query.
// A thread owns a row.
#include "arithmetic.cuh"
#include "model/links.py"
#include "queries.cuh"
#include "scales.cuh"
#include "totals.cuh"

// keys: (job.width, n_all). This worker's rows are those from `first_row` on, and all others get 0.
KERNEL(256) score_keys(Measurement job, Models models, i32 first_row, i32 n_all, i64* keys) {
  FOR_ROWS(place, n_all) {
    i32 row = place - first_row;
    bool is_own = 0 <= row && row < job.end - job.begin;
    i64 first = job.begin - models.n_rows + row, stride = models.n_eval_rows;
    bool is_softmax = is_own && job.link == Link::SOFTMAX;
    f64 top = -infinity(), total = 0.0;
    for (i64 k = 0; is_softmax && k < job.width; k++) {
      top = greater(top, models.eval_raw[first + k * stride]);
    }
    for (i64 k = 0; is_softmax && k < job.width; k++) {
      total += exact_exp(models.eval_raw[first + k * stride] - top);
    }
    for (i64 k = 0; k < job.width; k++) {
      f64 score = is_own ? models.eval_raw[first + k * stride] : 0.0;
      if (is_softmax) score = exact_exp(score - top) / total;
      i64 bits = __double_as_longlong(score);
      keys[k * n_all + place] = bits < 0 ? -(bits & MISSING_KEY) : bits;
    }
  }
}

// 1 for a positive of output k, 0 for a negative, and NaN for a missing target.
DEVICE f32 label_of(const Measurement& job, const Rows& rows, int k, int row) {
  return job.link == Link::SOFTMAX ? rows.targets[row] == k : target_of(rows, k, row);
}

// In the order of the scores, the fixed-point weights of the negatives; then of the positives.
KERNEL(256) weights_by_label(Measurement job, Rows rows, i32 k, const i64* order, i64* weights) {
  FOR_ROWS(i, rows.n_rows) {
    f32 label = label_of(job, rows, k, order[i]);
    i64 weight = fixed(weight_of(rows, order[i]), WEIGHT_BITS);
    weights[i] = label == 0 ? weight : 0;
    weights[rows.n_rows + i] = label == 1 ? weight : 0;
  }
}

// For AUC each positive adds the fraction of the negatives below it, and half of those tied with
// it. For PRECISION it adds the fraction of positives among the rows that are not below it.
// running: the running sum of `weights_by_label`.
KERNEL(256) area(Measurement job, Rows rows, i32 k, const i64* sorted, const i64* order,
                 const i64* running, Ring ring, Draws draws) {
  Total total;
  i64 n = rows.n_rows;
  FOR_ROWS(i, n) {
    if (label_of(job, rows, k, order[i]) != 1) continue;
    i64 first = lower_bound(sorted, 0, i, sorted[i]), after = i + 1;
    i64 negatives_below = first ? running[first - 1] : 0;
    f64 fraction;
    if (job.measure == Measure::AUC) {
      for (i64 end = n; after < end;) {
        i64 middle = (after + end) >> 1;
        if (sorted[middle] == sorted[i]) after = middle + 1;
        else end = middle;
      }
      i64 twice_below = negatives_below + running[after - 1];
      fraction = twice_below * power_of_two(-1 - WEIGHT_BITS) * job.parameters[k];
    } else {
      i64 hits = running[2 * n - 1] - running[n + first - 1];
      fraction = (f64)hits / greater(1LL, hits + running[n - 1] - negatives_below);
    }
    total.add(weight_of(rows, order[i]) * fraction);
  }
  total.flush(sums_of(job, ring, draws) + k * LIMBS);
}

// Tied rows share the ranks that they cover. For MAP, all have the precision of the last.
KERNEL(256) by_query(Measurement job, Queries queries, Rows rows, Models models, Ring ring,
                     Draws draws) {
  Total total;
  FOR_ROWS(i, job.end - job.begin) {
    int row = job.begin + i, query = queries.query_of[row], above = 0, tied = 0, hits = 0;
    if (!(rows.targets[row] > 0)) continue;
    f64 mine = models.eval_raw[row - rows.n_rows];
    Scattered others(queries.starts[query], queries.starts[query + 1]);
    for (int left = others.size; left && above < job.cutoff; left--) {
      int j = others.next();
      f64 theirs = models.eval_raw[j - rows.n_rows];
      above += theirs > mine;
      tied += theirs == mine;
      if (job.measure == Measure::MAP) hits += theirs >= mine && rows.targets[j] > 0;
    }
    if (above >= job.cutoff) continue;
    int end = lesser(above + tied, job.cutoff);
    f64 gain = 1.0, credit = 0.0;
    if (job.measure == Measure::MAP) {
      credit = (end - above) * ((f64)hits / (above + tied));
    } else {
      gain = rows.targets[row];
      for (int rank = above; rank < end; rank++) credit += rank_discount(rank);
    }
    total.add(gain * (credit / tied) * job.parameters[query]);
  }
  total.flush(sums_of(job, ring, draws));
}
