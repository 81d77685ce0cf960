// Exact sums over rows of the terms that metrics are made of. A thread owns a row.
// out: (sums, LIMBS).
#include "reduce.cuh"
#include "scales.cuh"

// A sum without a known bound, in limbs of 30 bits.
struct Total {
  i64 limbs[LIMBS] = {};
  DEVICE void add(f64 value) {
    constexpr f64 LIMB = 1 << 30;
    f64 rest = (fabs(value) < LIMB * LIMB ? value : LIMB * LIMB) / LIMB;
#pragma unroll
    for (int limb = LIMBS - 1; limb >= 0; limb--) {
      f64 whole = trunc(rest);
      limbs[limb] += (i64)whole;
      rest = (rest - whole) * LIMB;
    }
  }
  DEVICE void flush(i64* out) {
#pragma unroll
    for (int limb = 0; limb < LIMBS; limb++) add_block_sum(out + limb, limbs[limb]);
  }
};

// One row's entries of an array of shape (count, stride).
template <class T>
struct Row {
  const T* first;
  i64 stride;
  int count;
  DEVICE f64 operator[](int k) const { return first[k * stride]; }
  DEVICE int top() const {
    int best = 0;
    for (int k = 0; k < count; k++) best = (*this)[k] > (*this)[best] ? k : best;
    return best;
  }
};

template <class T>
DEVICE f64 prediction(int link, Row<T> raw, int k) {
  for (int i = 0; link == Link::SORTED && i < raw.count; i++) {  // the value with k before it
    int before = 0;
    for (int j = 0; j < raw.count; j++) before += raw[j] < raw[i] || (raw[j] == raw[i] && j < i);
    if (before == k) return raw[i];
  }
  return link == Link::EXP ? exact_exp(raw[k]) : raw[k];
}

DEVICE f64 deviance(f64 y, f64 mean, f64 power) {
  f64 log_mean = exact_log(greater(mean, 1e-300)), log_y = y > 0.0 ? exact_log(y) : 0.0;
  if (power == 1.0) return 2.0 * (y * (log_y - log_mean) - y + mean);
  if (power == 2.0) return 2.0 * (log_mean - log_y + y / mean - 1.0);
  f64 first = y > 0.0 ? exact_exp((2.0 - power) * log_y) / ((1.0 - power) * (2.0 - power)) : 0.0;
  f64 second = y * exact_exp((1.0 - power) * log_mean) / (1.0 - power);
  return 2.0 * (first - second + exact_exp((2.0 - power) * log_mean) / (2.0 - power));
}

DEVICE f64 regression_term(int kind, f64 y, f64 predicted, f64 parameter) {
  f64 error = y - predicted;
  if (kind == Measure::SQUARED) return error * error;
  if (kind == Measure::ABSOLUTE) return fabs(error);
  if (kind == Measure::PINBALL) return error * (error > 0.0 ? parameter : parameter - 1.0);
  if (kind == Measure::HUBER) {
    f64 reach = lesser(fabs(error), parameter);
    return reach * (fabs(error) - 0.5 * reach);
  }
  return deviance(y, predicted, parameter);
}

template <class T>
DEVICE f64 loss_term(int kind, Row<T> raw, f64 y, int k) {
  if (kind == Measure::GAUSSIAN) {
    f64 scaled = (y - raw[k]) * exact_exp(-raw[1]);
    return 0.5 * scaled * scaled + raw[1];
  }
  if (kind == Measure::SOFTMAX) {
    f64 top = raw[raw.top()], total = 0.0;
    for (int j = 0; j < raw.count; j++) total += exact_exp(raw[j] - top);
    return exact_log(total) + (top - raw[(int)y]);
  }
  f64 margin = (2.0 * y - 1.0) * raw[k];
  if (kind == Measure::LOGISTIC)
    return exact_log(1.0 + exact_exp(-fabs(margin))) + greater(-margin, 0.0);
  if (kind == Measure::EXPONENTIAL) return exact_exp(-0.5 * margin);
  return 2.0 * sigmoid(-margin) * sigmoid(-margin);
}

template <class T>
DEVICE bool tally_term(int kind, int link, Row<T> raw, Row<f32> y, int k) {
  bool correct = true, predicted, actual;
  if (link == Link::SOFTMAX) {
    int top = raw.top();
    correct = top == y[0];
    predicted = top == k;
    actual = y[0] == k;
  } else {
    for (int j = 0; kind == Measure::CORRECT && j < raw.count; j++)
      correct &= (raw[j] > 0) == (y[j] > 0);
    predicted = raw[k] > 0;
    actual = y[k] > 0;
  }
  return kind == Measure::CORRECT ? correct : predicted && (actual || kind == Measure::PREDICTED);
}

// A layer of the grid owns one sum; layer `width`, if there is one, sums the weights. A row's
// place in raw, of shape (n_outputs, raw_stride), is row + shift. Rows in the bag are left out.
KERNEL(256) pointwise(i32 kind, i32 link, i32 width, i64 seed, i64 threshold, i64 begin, i64 end,
                      i64 shift, const i64* state, const number_t* raw, i32 n_outputs,
                      i64 raw_stride, const f32* targets, i32 n_targets, i64 stride,
                      const f32* weights, const f64* parameters, i64* out) {
  Bag bag(state, seed, threshold);
  int k = blockIdx.y;
  Total total;
  FOR_EACH(i, end - begin) {
    i64 row = begin + i;
    if (threshold && bag.holds(row)) continue;
    Row<number_t> z = {raw + (row + shift), raw_stride, n_outputs};
    Row<f32> y = {targets + row, stride, n_targets};
    f64 target = y[lesser(k, n_targets - 1)], term;
    if (k == width) term = 1.0;
    else if (kind <= Measure::DEVIANCE)
      term = regression_term(kind, target, prediction(link, z, k), parameters[k]);
    else if (kind < Measure::CORRECT) term = loss_term(kind, z, target, k);
    else term = tally_term(kind, link, z, y, k);
    total.add((weights ? weights[row] : 1.0) * term);
  }
  total.flush(out + k * LIMBS);
}

// The fixed-point weight of each negative, in the order of the scores.
KERNEL(256) negative_weights(const i64* order, const f32* labels, const f32* weights, i64 n_rows,
                             i64* negatives) {
  FOR_EACH(i, n_rows) {
    f64 weight = weights ? weights[order[i]] : 1.0;
    negatives[i] = labels[order[i]] > 0 ? 0 : (i64)(weight * WEIGHT_SCALE);
  }
}

// Each positive adds the share of the negatives below it, and half of those tied with it.
// running: the running sum of `negative_weights`.
KERNEL(256) auc(const f64* sorted, const i64* order, const i64* running, const f32* labels,
                const f32* weights, i64 n_rows, const f64* per_negative, i64* out) {
  Total total;
  FOR_EACH(i, n_rows) {
    if (!(labels[order[i]] > 0)) continue;
    i64 first = lower_bound(sorted, 0, i, sorted[i]), after = i + 1;
    for (i64 end = n_rows; after < end;) {
      i64 middle = (after + end) >> 1;
      if (sorted[middle] == sorted[i]) after = middle + 1;
      else end = middle;
    }
    i64 twice_below = (first ? running[first - 1] : 0) + running[after - 1];
    f64 share = twice_below * (0.5 / WEIGHT_SCALE) * per_negative[0];
    total.add((weights ? weights[order[i]] : 1.0) * share);
  }
  total.flush(out);
}

// Tied rows share the discounts of the ranks that they cover. scores begin at row n_rows.
KERNEL(256) ndcg(i64 cutoff, i64 begin, i64 end, i64 n_rows, const f64* scores, const f32* gains,
                 const i32* group_of, const i32* group_starts, const f64* factors, i64* out) {
  Total total;
  FOR_EACH(i, end - begin) {
    i64 row = begin + i, group = group_of[row], above = 0, tied = 0;
    for (i64 j = group_starts[group], last = group_starts[group + 1]; j < last; j++) {
      above += scores[j - n_rows] > scores[row - n_rows];
      tied += scores[j - n_rows] == scores[row - n_rows];
    }
    f64 discounts = 0.0;
    for (i64 rank = above; rank < lesser(above + tied, cutoff); rank++)
      discounts += rank_discount(rank);
    total.add(gains[row] * (discounts / tied) * factors[group]);
  }
  total.flush(out);
}
