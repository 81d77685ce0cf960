// Exact sums over rows of the terms that metrics are made of. A thread owns a row.
// A term is float32, with about seven right digits, and its errors average out over the rows.
#include "censored.cuh"
#include "model/links.py"
#include "scales.cuh"
#include "totals.cuh"

// One row's raw outputs, in an array of shape (count, stride), with or without the growing tree.
struct Outputs {
  const number_t* first;
  i64 stride;
  int count;
  const f32* increments;  // of the row's leaf, in an array of shape (count, n_leaves); or null
  int n_leaves;
  DEVICE f32 operator[](int k) const {
    f32 value = first[k * stride];
    return narrow32(increments ? value + increments[k * n_leaves] : value);
  }
  DEVICE int top() const {
    int best = 0;
    f32 highest = (*this)[0];
#pragma unroll 1
    for (int k = 1; k < count; k++) {
      f32 value = (*this)[k];
      best = value > highest ? k : best;
      highest = greater(highest, value);
    }
    return best;
  }
};

// The output with k others before it.
DEVICE f32 in_order(Outputs raw, int k) {
  f32 value = 0.0f;
#pragma unroll 1
  for (int i = 0, before = -1; before != k && i < raw.count; i++) {
    value = raw[i];
    before = 0;
#pragma unroll 1
    for (int j = 0; j < raw.count; j++) {
      f32 other = raw[j];
      before += other < value || (other == value && j < i);
    }
  }
  return value;
}

DEVICE f32 bend_over(f32 factor, f32 x) { return factor ? exp_bend32(factor * x) / factor : 0.0f; }

// In terms of log(mean / y), so that nothing cancels where the fit is good.
DEVICE f32 deviance(f32 y, f32 log_mean, f32 power) {
  f32 upper = 2.0f - power, lower = 1.0f - power;
  if (y <= 0.0f && upper > 0.0f) return 2.0f * exp32(upper * log_mean) / upper;
  f32 log_y = log32(greater(y, 1e-30f)), miss = log_mean - log_y;
  return 2.0f * exp32(upper * log_y) * (bend_over(upper, miss) - bend_over(lower, miss));
}

DEVICE f32 regression_term(int kind, int link, f32 y, f32 z, f32 parameter) {
  if (kind == Measure::DEVIANCE) return deviance(y, z, parameter);
  if (link == Link::EXP) z = exp32(z);
  if (link >= Link::BINARY) z = both_sides(z).yes;
  f32 error = y - z;
  if (kind == Measure::SQUARED) return error * error;
  if (kind == Measure::ABSOLUTE) return fabsf(error);
  if (kind == Measure::RELATIVE) return fabsf(error) * parameter;
  if (kind == Measure::PINBALL) return error * (error > 0.0f ? parameter : parameter - 1.0f);
  f32 reach = lesser(fabsf(error), parameter);
  return reach * (fabsf(error) - 0.5f * reach);
}

// The likeliest class's complement is summed from the others, so that it keeps its digits.
DEVICE f32 softmax_term(int kind, Outputs raw, int label) {
  int top = raw.top();
  f32 highest = raw[top], others = 0.0f, wrong = 0.0f, wrong_squares = 0.0f, of_label = 0.0f;
#pragma unroll 1
  for (int j = 0; j < raw.count; j++) {
    f32 below = raw[j] - highest, odds = exp32(below);
    if (j != top) others += odds;
    if (j == label) {
      of_label = below;
    } else {
      wrong += odds;
      wrong_squares += narrow32(odds * odds);
    }
  }
  if (kind == Measure::SOFTMAX) return log1p32(others) - of_label;
  return (narrow32(wrong * wrong) + wrong_squares) / ((1.0f + others) * (1.0f + others));
}

DEVICE f32 margin_term(int kind, f32 y, f32 z) {
  if (kind == Measure::LOGISTIC) return softplus32(-fabsf(z)) + (greater(z, 0.0f) - y * z);
  f32 margin = (2.0f * y - 1.0f) * z;
  if (kind == Measure::EXPONENTIAL) return exp32(-0.5f * margin);
  f32 wrong = both_sides(margin).no;
  return 2.0f * wrong * wrong;
}

DEVICE bool tally_term(int kind, int link, Outputs raw, const Rows& rows, int row, int k) {
  f32 y = target_of(rows, k, row);
  bool correct = true, predicted, actual;
  if (link == Link::SOFTMAX) {
    int top = raw.top();
    correct = top == y;
    predicted = top == k;
    actual = y == k;
  } else {
#pragma unroll 1
    for (int j = 0; kind == Measure::CORRECT && j < raw.count; j++) {
      f32 label = target_of(rows, j, row);
      correct &= label != label || (raw[j] > 0) == (label > 0);
    }
    predicted = raw[k] > 0;
    actual = y > 0;
  }
  return kind == Measure::CORRECT ? correct : predicted && (actual || kind == Measure::PREDICTED);
}

DEVICE f32 term_of(const Measurement& job, const Rows& rows, Outputs raw, int row, int k,
                   f32 parameter) {
  int kind = job.measure;
  f32 y = target_of(rows, k, row);
  if (y != y && kind != Measure::CORRECT) return 0.0f;  // a missing target
  if (kind >= Measure::CORRECT) return tally_term(kind, job.link, raw, rows, row, k);
  if (kind == Measure::SOFTMAX || kind == Measure::BRIER) return softmax_term(kind, raw, (int)y);
  f32 z = job.link == Link::SORTED ? in_order(raw, k) : raw[k];
  if (kind <= Measure::DEVIANCE) return regression_term(kind, job.link, y, z, parameter);
  if (kind == Measure::CENSORED) {
    return censored_loss((int)parameter, y, target_of(rows, 1, row), z);
  }
  if (kind != Measure::GAUSSIAN) return margin_term(kind, y, z);
  f32 log_deviation = raw[1], scaled = (y - z) * exp32(-log_deviation);
  return 0.5f * scaled * scaled + log_deviation;
}

// A layer of the grid owns an output. `raw` is the evaluation rows' predictions, or out of bag the
// supporting models', and then one pass takes each term before the growing tree and after it.
KERNEL(256) pointwise(Measurement job, Rows rows, Models models, const number_t* raw, Nodes nodes,
                      Leaves leaves, Ring ring, Draws draws) {
  Bag bag(draws);
  int k = blockIdx.y, n_rows = job.end - job.begin;
  SupportingModel model = models.table[models.first_final];
  i64 to_position = job.out_of_bag ? model.start : -rows.n_rows;
  i64 raw_stride = job.out_of_bag ? models.n_positions : models.n_eval_rows;
  i64 first_increment = (i64)models.first_final * models.n_outputs * leaves.n_leaves;
  const leaf_t* leaf_of = nodes.leaves + model.permutation * nodes.stride;
  bool by_row = job.measure == Measure::RELATIVE;
  f32 parameter = by_row ? 0.0f : narrow32(job.parameters[k]);
  Total before, after;
  i64 weights = 0;
  FOR_ROWS(i, n_rows) {
    int row = job.begin + i;
    if (job.out_of_bag && bag.holds(row)) continue;
    if (by_row) parameter = narrow32(job.parameters[(i64)k * n_rows + i]);
    f32 weight = weight_of(rows, row);
    Outputs z = {raw + (row + to_position), raw_stride, models.n_outputs, nullptr, leaves.n_leaves};
#pragma unroll 1
    for (int pass = 0; pass <= job.out_of_bag; pass++) {
      if (pass) z.increments = leaves.increments + first_increment + leaf_of[row];
      f32 term = weight * narrow32(term_of(job, rows, z, row, k, parameter));
      if (pass) after.add(term);
      else before.add(term);
    }
    if (job.out_of_bag) weights += fixed(weight, LIMB_BITS);
  }
  i64* sums = sums_of(job, ring, draws);
  before.flush(sums + k * LIMBS);
  if (!job.out_of_bag) return;
  after.flush(sums + (job.width + k) * LIMBS);
  if (k == 0) add_block_sum(sums + 2 * job.width * LIMBS + 1, weights);  // in units of that limb
}
