// Exact sums over rows of the terms that metrics are made of. A thread owns a row.
// The terms are float64, so that a logged metric is the finished model's to the last digits.
#include "censored.cuh"
#include "model/links.py"
#include "scales.cuh"
#include "totals.cuh"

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
  if (link == Link::EXP) return exact_exp(raw[k]);
  return link >= Link::BINARY ? sigmoid(raw[k]) : raw[k];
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
  if (kind == Measure::RELATIVE) return fabs(error) * parameter;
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
  if (kind == Measure::SOFTMAX || kind == Measure::BRIER) {
    f64 top = raw[raw.top()], total = 0.0, squares = 0.0;
    for (int j = 0; j < raw.count; j++) {
      f64 odds = exact_exp(raw[j] - top);
      total += odds;
      squares += odds * odds;
    }
    if (kind == Measure::SOFTMAX) return exact_log(total) + (top - raw[(int)y]);
    return (squares / total - 2.0 * exact_exp(raw[(int)y] - top)) / total + 1.0;
  }
  f64 z = raw[k], margin = (2.0 * y - 1.0) * z;
  if (kind == Measure::LOGISTIC)
    return exact_log(1.0 + exact_exp(-fabs(z))) + (greater(z, 0.0) - y * z);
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
      correct &= y[j] != y[j] || (raw[j] > 0) == (y[j] > 0);
    predicted = raw[k] > 0;
    actual = y[k] > 0;
  }
  return kind == Measure::CORRECT ? correct : predicted && (actual || kind == Measure::PREDICTED);
}

// A layer of the grid owns one sum; layer `job.width`, if there is one, sums the weights.
// `raw` is the evaluation rows' predictions, or out of bag the supporting models'.
KERNEL(256) pointwise(Measurement job, Rows rows, Models models, const number_t* raw, Ring ring,
                      Draws draws) {
  Bag bag(draws);
  int k = blockIdx.y, kind = job.measure;
  i64 to_slot = job.out_of_bag ? models.table[models.first_final].start : -rows.n_rows;
  i64 raw_stride = job.out_of_bag ? models.n_slots : models.n_eval_rows;
  Total total;
  FOR_ROWS(i, job.end - job.begin) {
    int row = job.begin + i;
    if (job.out_of_bag && bag.holds(row)) continue;
    Row<number_t> z = {raw + (row + to_slot), raw_stride, models.n_outputs};
    f64 y = target_of(rows, k, row), term;
    if (k == job.width) {
      term = 1.0;
    } else if (y != y && kind != Measure::CORRECT) {  // a gap
      continue;
    } else if (kind <= Measure::DEVIANCE) {
      i64 place = kind == Measure::RELATIVE ? (i64)k * (job.end - job.begin) + i : k;
      term = regression_term(kind, y, prediction(job.link, z, k), job.parameters[place]);
    } else if (kind == Measure::CENSORED) {
      term = censored_loss((int)job.parameters[0], y, target_of(rows, 1, row), z[0]);
    } else if (kind < Measure::CORRECT) {
      term = loss_term(kind, z, y, k);
    } else {
      term = tally_term(kind, job.link, z, {rows.targets + row, rows.stride, rows.n_targets}, k);
    }
    total.add(weight_of(rows, row) * term);
  }
  total.flush(sums_of(job, ring, draws) + k * LIMBS);
}
