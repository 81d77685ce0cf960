// Move leaf values so that monotone constraints hold exactly.
// A block owns the leaves of one supporting model (grid x) and output (y), and goes level by level.
#include "arithmetic.cuh"
#include "backends/structs.py"

struct Tree {
  const Feature* features;
  const Split* splits;
  int depth;
  DEVICE int direction(int level, int node) const {
    int f = splits[(1 << level) - 1 + node].feature;
    return f >= 0 ? features[f].direction : 0;
  }
};

DEVICE f64 pooled(f64 a, f64 a_mass, f64 b, f64 b_mass) {
  return a_mass + b_mass > 0.0 ? (a * a_mass + b * b_mass) / (a_mass + b_mass) : 0.0;
}

// A symmetric tree: pool the pairs that are out of order, then average the lowest monotone
// function above the result and the highest one below it.
DEVICE void lattice(Tree tree, const f64* mass, f64* v, f64* below) {
  int n = 1 << tree.depth;
  for (int sweep = 0; sweep <= PROJECTION_SWEEPS; sweep++) {
    if (sweep == PROJECTION_SWEEPS) {
      IN_BLOCK(leaf, n) below[leaf] = v[leaf];
      __syncthreads();
    }
    for (int level = 0; level < tree.depth; level++) {
      int direction = tree.direction(level, 0);
      IN_BLOCK(lower, direction ? n : 0) {
        int upper = lower ^ 1 << level;
        if ((lower >> level & 1) != (direction < 0)) continue;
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

// A depthwise tree: a constrained split gives its sides bounds that meet between their means.
// In the work arrays node i of level d is at 2**d + i.
DEVICE void bounded(Tree tree, const f64* mass, f64* v, f64* work) {
  int n = 1 << tree.depth;
  f64 *mean = work, *weight = work + 2 * n, *low = work + 4 * n, *high = work + 6 * n;
  IN_BLOCK(leaf, n) {
    mean[n + leaf] = v[leaf];
    weight[n + leaf] = mass[leaf];
  }
  if (threadIdx.x == 0) {
    low[1] = -infinity();
    high[1] = infinity();
  }
  __syncthreads();
  for (int level = tree.depth - 1; level >= 0; level--) {
    IN_BLOCK(node, 1 << level) {
      int at = (1 << level) + node, a = at + (1 << level), b = at + (2 << level);
      mean[at] = pooled(mean[a], weight[a], mean[b], weight[b]);
      weight[at] = weight[a] + weight[b];
    }
    __syncthreads();
  }
  for (int level = 0; level < tree.depth; level++) {
    IN_BLOCK(node, 1 << level) {
      int at = (1 << level) + node, a = at + (1 << level), b = at + (2 << level);
      low[a] = low[b] = low[at];
      high[a] = high[b] = high[at];
      int direction = tree.direction(level, node);
      if (direction == 0) continue;
      int lower = direction > 0 ? a : b, upper = a + b - lower;
      f64 middle = mean[lower] > mean[upper] ? mean[at] : (mean[a] + mean[b]) * 0.5;
      high[lower] = low[upper] = greater(low[at], lesser(high[at], middle));
    }
    __syncthreads();
  }
  IN_BLOCK(leaf, n) v[leaf] = greater(low[n + leaf], lesser(high[n + leaf], v[leaf]));
}

// `scratch` has 8 values for each leaf. A thread ends with the leaves that it wrote last.
KERNEL(64) project(Leaves leaves, Search search, Nodes nodes, Models models, f64* scratch,
                   f64 rate) {
  i64 first = ((i64)blockIdx.x * models.n_outputs + blockIdx.y) << nodes.depth;
  Tree tree = {search.features, nodes.splits, nodes.depth};
  f64* steps = leaves.steps + first;
  if (nodes.symmetric) lattice(tree, leaves.masses + first, steps, scratch + 8 * first);
  else bounded(tree, leaves.masses + first, steps, scratch + 8 * first);
  IN_BLOCK(leaf, leaves.n_leaves) leaves.increments[first + leaf] = narrow(rate * steps[leaf]);
}
