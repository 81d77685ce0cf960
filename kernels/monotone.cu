// Move leaf values so that monotone constraints hold exactly.
// A block owns the leaves of one supporting model (grid x) and output (y), and goes wave by wave.
#include "arithmetic.cuh"
#include "nodes.cuh"

DEVICE int direction_of(const SplitSearch& search, const Nodes& nodes, int split) {
  int f = nodes.splits[split].feature;
  return f >= 0 ? search.features[f].direction : 0;
}

DEVICE f64 pooled(f64 a, f64 a_mass, f64 b, f64 b_mass) {
  return a_mass + b_mass > 0.0 ? (a * a_mass + b * b_mass) / (a_mass + b_mass) : 0.0;
}

// A symmetric tree: pool the pairs that are out of order, then average the lowest monotone
// function above the result and the highest one below it.
DEVICE void lattice(const SplitSearch& search, const Nodes& nodes, const f64* mass, f64* v,
                    f64* below) {
  int n = nodes.most_leaves;
  for (int sweep = 0; sweep <= PROJECTION_SWEEPS; sweep++) {
    if (sweep == PROJECTION_SWEEPS) {
      IN_BLOCK(leaf, n) below[leaf] = v[leaf];
      __syncthreads();
    }
    for (int depth = 0; depth < nodes.n_waves; depth++) {
      int direction = direction_of(search, nodes, (1 << depth) - 1);
      IN_BLOCK(lower, direction ? n : 0) {
        int upper = lower ^ 1 << depth;
        if ((lower >> depth & 1) != (direction < 0)) continue;
        if (sweep == PROJECTION_SWEEPS) {
          v[upper] = greater(v[upper], v[lower]);
          below[lower] = lesser(below[lower], below[upper]);
        } else if (v[lower] > v[upper]) {
          v[lower] = v[upper] = pooled(v[lower], mass[lower], v[upper], mass[upper]);
        }
      }
      __syncthreads();
    }
  }
  IN_BLOCK(leaf, n) v[leaf] = (v[leaf] + below[leaf]) * 0.5;
}

// Any other tree: a constrained split gives its sides bounds that meet between their means.
DEVICE void bounded(const SplitSearch& search, const Nodes& nodes, const f64* mass, f64* v,
                    f64* work) {
  int n = nodes.most_leaves, n_leaves = count_leaves(nodes);
  f64 *mean = work, *weight = work + n, *middles = work + 2 * n;
  f64 *low = work + 3 * n, *high = work + 4 * n;
  IN_BLOCK(leaf, n_leaves) {
    mean[leaf] = v[leaf];
    weight[leaf] = mass[leaf];
  }
  if (threadIdx.x == 0) {
    low[0] = -infinity();
    high[0] = infinity();
  }
  for (int wave = nodes.n_waves - 1; wave >= 0; wave--) {
    __syncthreads();
    IN_WAVE(split, nodes, wave) {
      int a = nodes.split_leaves[split], b = split + 1;
      f64 both = pooled(mean[a], weight[a], mean[b], weight[b]);
      bool in_order = direction_of(search, nodes, split) * (mean[b] - mean[a]) >= 0.0;
      middles[split] = in_order ? (mean[a] + mean[b]) * 0.5 : both;
      mean[a] = both;
      weight[a] += weight[b];
    }
  }
  for (int wave = 0; wave < nodes.n_waves; wave++) {
    IN_WAVE(split, nodes, wave) {  // each thread has the splits that it had on the way up
      int a = nodes.split_leaves[split], b = split + 1;
      low[b] = low[a];
      high[b] = high[a];
      int direction = direction_of(search, nodes, split);
      if (direction == 0) continue;
      int lower = direction > 0 ? a : b, upper = a + b - lower;
      high[lower] = low[upper] = greater(low[a], lesser(high[a], middles[split]));
    }
    __syncthreads();
  }
  IN_BLOCK(leaf, n_leaves) v[leaf] = greater(low[leaf], lesser(high[leaf], v[leaf]));
}

// A thread ends with the leaves that it wrote last.
KERNEL(64) project(Leaves leaves, SplitSearch search, Nodes nodes, Models models, f64 rate) {
  i64 first = ((i64)blockIdx.x * models.n_outputs + blockIdx.y) * leaves.n_leaves;
  f64 *steps = leaves.steps + first, *work = leaves.scratch + LEAF_SCRATCH * first;
  if (nodes.symmetric) lattice(search, nodes, leaves.masses + first, steps, work);
  else bounded(search, nodes, leaves.masses + first, steps, work);
  IN_BLOCK(leaf, count_leaves(nodes)) leaves.increments[first + leaf] = narrow(rate * steps[leaf]);
}
