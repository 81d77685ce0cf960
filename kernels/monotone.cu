// Move leaf values so that monotone constraints hold exactly.
// A block owns the leaves of one segment (grid x) and output (y), and goes level by level.
// steps, masses: (segments, n_outputs, leaves); projection: the same, with 8 more for each leaf.
#include "arithmetic.cuh"
#include "codes.cuh"

constexpr int SWEEPS = 3;

#define IN_BLOCK(index, begin, end) \
  for (int index = (begin) + threadIdx.x; index < (end); index += blockDim.x)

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
  for (int sweep = 0; sweep <= SWEEPS; sweep++) {
    if (sweep == SWEEPS) {
      IN_BLOCK(leaf, 0, n) below[leaf] = v[leaf];
      __syncthreads();
    }
    for (int level = 0; level < tree.depth; level++) {
      int direction = tree.direction(level, 0);
      IN_BLOCK(lower, 0, direction ? n : 0) {
        int upper = lower ^ 1 << level;
        if ((lower >> level & 1) != (direction < 0)) continue;
        if (sweep == SWEEPS) {
          v[upper] = greater(v[upper], v[lower]);
          below[lower] = lesser(below[lower], below[upper]);
        } else if (v[lower] > v[upper]) {
          v[lower] = v[upper] = pooled(v[lower], mass[lower], v[upper], mass[upper]);
        }
      }
      __syncthreads();
    }
  }
  IN_BLOCK(leaf, 0, n) v[leaf] = (v[leaf] + below[leaf]) * 0.5;
}

// A depthwise tree: a constrained split gives its sides bounds that meet between their means.
// In the work arrays node i of level d is at 2**d + i.
DEVICE void bounded(Tree tree, const f64* mass, f64* v, f64* work) {
  int n = 1 << tree.depth;
  f64 *mean = work, *weight = work + 2 * n, *low = work + 4 * n, *high = work + 6 * n;
  IN_BLOCK(leaf, 0, n) {
    mean[n + leaf] = v[leaf];
    weight[n + leaf] = mass[leaf];
  }
  if (threadIdx.x == 0) {
    low[1] = -infinity();
    high[1] = infinity();
  }
  __syncthreads();
  for (int level = tree.depth - 1; level >= 0; level--) {
    IN_BLOCK(at, 1 << level, 2 << level) {
      int a = at + (1 << level), b = at + (2 << level);
      mean[at] = pooled(mean[a], weight[a], mean[b], weight[b]);
      weight[at] = weight[a] + weight[b];
    }
    __syncthreads();
  }
  for (int level = 0; level < tree.depth; level++) {
    IN_BLOCK(at, 1 << level, 2 << level) {
      int a = at + (1 << level), b = at + (2 << level);
      low[a] = low[b] = low[at];
      high[a] = high[b] = high[at];
      int direction = tree.direction(level, at - (1 << level));
      if (direction == 0) continue;
      int lower = direction > 0 ? a : b, upper = a + b - lower;
      f64 middle = mean[lower] > mean[upper] ? mean[at] : (mean[a] + mean[b]) * 0.5;
      high[lower] = low[upper] = greater(low[at], lesser(high[at], middle));
    }
    __syncthreads();
  }
  IN_BLOCK(leaf, 0, n) v[leaf] = greater(low[n + leaf], lesser(high[n + leaf], v[leaf]));
}

KERNEL(64) project(i32 depth, i32 symmetric, i32 n_outputs, const Feature* features,
                   const Split* splits, const f64* masses, f64* steps, f64* projection) {
  i64 first = ((i64)blockIdx.x * n_outputs + blockIdx.y) << depth;
  Tree tree = {features, splits, depth};
  if (symmetric) lattice(tree, masses + first, steps + first, projection + 8 * first);
  else bounded(tree, masses + first, steps + first, projection + 8 * first);
}
