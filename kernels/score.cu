// The best split of each feature, and the best of those.
//
// A *unit* takes one split: a whole level of a symmetric tree, or a node of a depthwise one.
// sums: (parts, n_nodes, n_searched, 2, n_cells); counts: (parts, n_nodes);
// best_cell: (units, n_features); best_scores: (units, n_features, 2).
#include "reduce.cuh"
#include "scales.cuh"

struct Pair {
  i64 g, h;
  DEVICE Pair operator-(Pair other) const { return {g - other.g, h - other.h}; }
};

// A leaf's value w from the body, with w * G and w * w * H of the tail.
struct Terms { f64 w, a, b; };

struct Unit {
  const i64* sums;
  const i32* counts;
  i64 n_cells, totals_cell;
  int level, n_parts, n_nodes, n_searched, first_node, end_node;
  f64 g_unit, h_unit, l2, floor;

  DEVICE bool has_rows(int part, int node) const {
    return level == 0 || counts[part * n_nodes + node];
  }

  DEVICE Pair at(int part, int node, int plane, i64 cell) const {
    const i64* g = sums + (((i64)part * n_nodes + node) * n_searched + plane) * 2 * n_cells + cell;
    return {g[0], g[n_cells]};
  }

  // The sums over all training rows, which the last prefix holds.
  DEVICE Pair all_rows(int node, int plane, i64 cell) const {
    Pair total = {0, 0};
    for (int part = greater(0, n_parts - 2); part < n_parts; part++) {
      if (!has_rows(part, node)) continue;
      Pair one = at(part, node, plane, cell);
      total = {total.g + one.g, total.h + one.h};
    }
    return total;
  }

  DEVICE Terms leaf(Pair body, Pair tail) const {
    f64 mass = body.h * h_unit;
    f64 w = mass >= floor && mass + l2 > 0.0 ? body.g * g_unit / (mass + l2) : 0.0;
    return {w, w * (tail.g * g_unit), w * w * (tail.h * h_unit)};
  }

  // Summed over prefixes, then leaves, then outputs.
  DEVICE f64 score(i64 cell, bool cosine, int direction, int constrained) const {
    int step = n_parts > 1 ? 2 : 1;
    f64 a = 0.0, b = 0.0;
    for (int part = 0; part < n_parts; part += step) {
      for (int node = first_node; node < end_node; node++) {
        if (!has_rows(part, node) || !has_rows(part + step - 1, node)) continue;
        for (int plane = 0; plane < n_searched; plane++) {
          Pair body = at(part, node, plane, cell), all_body = at(part, node, plane, totals_cell);
          Pair tail = body, all_tail = all_body;
          if (step == 2) {
            tail = at(part + 1, node, plane, cell);
            all_tail = at(part + 1, node, plane, totals_cell);
          }
          Terms inside = leaf(body, tail), outside = leaf(all_body - body, all_tail - tail);
          if (plane < constrained && direction * (outside.w - inside.w) < 0.0) {
            Terms whole = leaf(all_body, all_tail);  // the two leaves will be pooled
            a += whole.a;
            b += whole.b;
          } else {
            a += inside.a + outside.a;
            b += inside.b + outside.b;
          }
        }
      }
    }
    if (cosine) return b > 0.0 ? a / sqrt(b) : 0.0;
    return step == 2 ? 2.0 * a - b : a;
  }

  // The children's gain minus the parent's, on all rows.
  DEVICE f64 gain(i64 cell) const {
    f64 total = 0.0;
    for (int node = first_node; node < end_node; node++) {
      for (int plane = 0; plane < n_searched; plane++) {
        Pair inside = all_rows(node, plane, cell), whole = all_rows(node, plane, totals_cell);
        f64 children = leaf(inside, inside).a + leaf(whole - inside, whole - inside).a;
        total += children - leaf(whole, whole).a;
      }
    }
    return total;
  }

  DEVICE i64 lighter_child(i64 cell) const {
    i64 inside = 0, whole = 0;
    for (int plane = 0; plane < n_searched; plane++) {
      inside += all_rows(first_node, plane, cell).h;
      whole += all_rows(first_node, plane, totals_cell).h;
    }
    return lesser(inside, whole - inside);
  }

  // Whether a depthwise node is under a leaf, or has too few rows to split.
  DEVICE bool closed(const Split* splits) const {
    int half = 1 << (level - 1), rows = 0;
    for (int part = greater(0, n_parts - 2); part < n_parts; part++) {
      rows += counts[part * n_nodes + first_node];
    }
    return rows < 2 || splits[half - 1 + (first_node & (half - 1))].feature < 0;
  }
};

// Whether one interaction group holds this feature and all those above the node.
DEVICE bool allowed(const i64* constraints, int n_words, const Split* splits, i64 f, int level,
                    int node) {
  for (int word = 0; word < n_words; word++) {
    i64 groups = constraints[f * n_words + word];
    for (int above = 0; above < level; above++) {
      i64 used = splits[(1 << above) - 1 + (node & ((1 << above) - 1))].feature;
      if (used >= 0) groups &= constraints[used * n_words + word];
    }
    if (groups) return true;
  }
  return n_words == 0;
}

// The size of the square root of a gain that comes from chance alone.
DEVICE f64 chance_deviation(const i64* state) {
  Scales scales(state, 15);
  i64 mass = state[State::HESSIAN_SUM];
  return mass ? sqrt(state[State::SQUARE_SUM] * scales.h / mass) / scales.g : 0.0;
}

// A block owns one (unit, feature), and a thread a candidate; one more scores not splitting.
KERNEL(288) score(i32 level, i32 first_feature, i32 end_feature, i32 n_features, i32 symmetric,
                  i32 cosine, i32 may_widen, i32 constrained, i64 seed, i64 threshold, f64 l2,
                  f64 min_child_weight, const i64* state, const f64* noise,
                  const Feature* features, const f64* discounts, const i64* constraints,
                  i32 n_words, const Split* splits, const i32* counts, const i64* sums,
                  i32 n_parts, i32 n_nodes, i32 n_searched, i64 n_cells, i32* best_cell,
                  f64* best_scores) {
  __shared__ f64 values[513];
  int f = first_feature + blockIdx.x % (end_feature - first_feature);
  int number = blockIdx.x / (end_feature - first_feature);
  i64 tree = state[State::TREE], origin = features[first_feature].first_cell;
  i64 out = (i64)number * n_features + f;
  Scales scales(state, is_wide(state, may_widen) ? 30 : 15);
  Unit unit = {sums, counts, n_cells, features[end_feature].first_cell - origin,
               level, n_parts, n_nodes, n_searched, number, symmetric ? 1 << level : number + 1,
               1.0 / scales.g, 1.0 / scales.h, l2, symmetric ? min_child_weight : 0.0};

  u64 column_key = draw(stream(seed, Purpose::COLUMNS, tree), level);
  bool sampled =
      f == high_word(column_key) % n_features || high_word(draw(column_key, f)) < threshold;
  if (!sampled || (!symmetric && level && unit.closed(splits)) ||
      !allowed(constraints, n_words, splits, f, level, number)) {
    if (threadIdx.x == 0) best_cell[out] = -1;
    return;
  }

  i64 first_cell = features[f].first_cell - origin;
  int n = features[f + 1].first_cell - features[f].first_cell;
  for (int i = threadIdx.x; i <= n; i += blockDim.x) {
    i64 cell = i < n ? first_cell + i : unit.totals_cell;
    values[i] = unit.score(cell, cosine, features[f].direction, constrained);
  }
  __syncthreads();
  f64 whole = values[n];
  Best best = {0.0, -1};
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
    if (!(values[i] > -infinity()) || values[i] == whole) continue;
    if (!symmetric) {
      i64 mass = unit.lighter_child(first_cell + i);
      if (mass == 0 || mass * unit.h_unit < min_child_weight) continue;
    }
    best.take(Best{values[i], i});
  }
  best = reduce_block(best);
  if (threadIdx.x) return;
  best_cell[out] = best.index;
  if (best.index < 0) return;
  f64 merit = whole + discounts[f] * (best.value - whole);
  if (!cosine) merit = merit > 0.0 ? sqrt(merit) : -sqrt(-merit);
  u64 noise_key = draw(stream(seed, Purpose::NOISE, tree), (1 << level) + number);
  best_scores[2 * out] = merit + noise[tree] * chance_deviation(state) * normal(draw(noise_key, f));
  bool in_sample = n_parts == 1 && !cosine;
  best_scores[2 * out + 1] = in_sample ? best.value - whole : unit.gain(first_cell + best.index);
}

// A block owns a unit. splits, gains: node i of level d is at 2**d - 1 + i.
KERNEL(128) select_splits(i32 level, i32 symmetric, f64 min_split_gain, const Feature* features,
                          i32 n_features, const i32* best_cell, const f64* best_scores,
                          Split* splits, f64* gains) {
  i64 first = (i64)blockIdx.x * n_features;
  Best best = {0.0, -1};
  for (int f = threadIdx.x; f < n_features; f += blockDim.x) {
    const f64* scores = best_scores + 2 * (first + f);
    if (best_cell[first + f] >= 0 && scores[1] > min_split_gain && scores[0] > -infinity()) {
      best.take(Best{scores[0], f});
    }
  }
  best = reduce_block(best);
  if (threadIdx.x) return;
  Split split = {best.index, 0, 255};
  f64 gain = 0.0;
  if (best.index >= 0) {
    Feature feature = features[best.index];
    int cell = best_cell[first + best.index];
    split.low = feature.cells == Cells::ONE_HOT ? cell : cell / feature.n_bins;
    split.high = cell % feature.n_bins;
    gain = best_scores[2 * (first + best.index) + 1];
  }
  int n_nodes = 1 << level, unit = blockIdx.x;
  for (int node = unit; node < (symmetric ? n_nodes : unit + 1); node++) {
    splits[n_nodes - 1 + node] = split;
    gains[n_nodes - 1 + node] = node == unit ? gain : 0.0;
  }
}
