// The exact weighted quantile of each leaf's residuals, found one byte of its key at a time.
#include "cached_sums.cuh"
#include "nodes.cuh"
#include "reduce.cuh"
#include "residuals.cuh"
#include "scales.cuh"

// A thread owns a row of one supporting model (grid y) and output (z).
KERNEL(256) count_digits(Quantiles quantiles, Rows rows, Models models, Nodes nodes, Draws draws,
                         i32 shift) {
  // The size is a prime, since a leaf's common digits are 256 places from the next leaf's.
  __shared__ CachedSums<2039> sums;
  sums.clear();
  SupportingModel model = models.table[blockIdx.y];
  Bag bag(draws);
  int k = blockIdx.z;
  i64 first_leaf = ((i64)blockIdx.y * gridDim.z + k) * nodes.most_leaves;
  i64* digits = quantiles.digits + 256 * first_leaf;
  FOR_ROWS(row, model.body) {
    f32 predicted = models.raw[k * models.n_positions + model.start + row];
    f32 residual = target_of(rows, k, row) - predicted;
    if (residual != residual) continue;  // a missing target
    i64 key = residual_key(residual);
    i32 leaf = nodes.leaves[model.permutation * nodes.stride + row];
    i64 found = shift == 24 ? 0 : quantiles.selection[2 * (first_leaf + leaf)];
    if (key >> (shift + 8) != found || !bag.holds(row)) continue;
    i64 weight = fixed(weight_of(rows, row), WEIGHT_BITS);
    sums.add(digits, 1, 256 * leaf + (key >> shift & 255), weight);
  }
  sums.flush(digits, 1);
}

// A block of one warp owns one (model, output, leaf), and a lane eight digits, which it clears.
// A weight that grows with l2 stands at 0, so that a few wild rows cannot move a leaf.
KERNEL(32) pick_digits(Quantiles quantiles, Leaves leaves, Models models, Nodes nodes, i32 shift) {
  const i64 ZERO_KEY = 1LL << 31;
  if ((int)(blockIdx.x % leaves.n_leaves) >= count_leaves(nodes)) return;
  i64 leaf = blockIdx.x, *selection = quantiles.selection + 2 * leaf;
  i64 key = selection[0], to_go = selection[1], counts[8], total = 0;
#pragma unroll
  for (int i = 0; i < 8; i++) {
    i64* count = quantiles.digits + 256 * leaf + 8 * threadIdx.x + i;
    total += counts[i] = *count;
    *count = 0;
  }
  f64 alpha = quantiles.alphas[leaf / leaves.n_leaves % models.n_outputs];
  f64 rarer = lesser(alpha, 1.0 - alpha);
  i64 resting = 1 + (i64)(lesser(leaves.l2, 1e8) * rarer * (1 << WEIGHT_BITS));
  if (shift == 24) {
    total = reduce_warp(Sum{total}).value;
    key = 0;
    to_go = lesser(total, (i64)ceil(alpha * total)) + resting;
  }
  bool holds_zero = key == ZERO_KEY >> (shift + 8) && 8 * threadIdx.x == (ZERO_KEY >> shift & 255);
  if (holds_zero) counts[0] += 2 * resting;
  i64 rank = to_go - 1;
  int digit = digit_at_rank(counts, rank);
  __syncthreads();  // every lane has read the selection
  if (threadIdx.x) return;
  selection[0] = key << 8 | digit;
  selection[1] = rank + 1;
}
