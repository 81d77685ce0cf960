// The exact weighted quantile of each leaf's residuals, found one byte of its key at a time.
#include "residuals.cuh"
#include "scales.cuh"

// A thread owns a row of one supporting model (grid y) and output (z).
KERNEL(256) count_digits(Quantiles quantiles, Rows rows, Models models, Nodes nodes, Draws draws,
                         i32 shift) {
  SupportingModel model = models.table[blockIdx.y];
  Bag bag(draws);
  int k = blockIdx.z;
  i64 first_leaf = ((i64)blockIdx.y * gridDim.z + k) << nodes.depth;
  FOR_ROWS(row, model.body) {
    f32 predicted = models.raw[k * models.n_slots + model.start + row];
    f32 residual = target_of(rows, k, row) - predicted;
    if (residual != residual) continue;  // a gap
    i64 key = residual_key(residual);
    i64 leaf = first_leaf + nodes.leaves[model.permutation * nodes.stride + row];
    bool in_running = shift == 24 || key >> (shift + 8) == quantiles.selection[2 * leaf];
    if (!in_running || !bag.holds(row)) continue;
    i64* digit = quantiles.digits + 256 * leaf + (key >> shift & 255);
    add_atomically(digit, fixed(weight_of(rows, row), WEIGHT_BITS));
  }
}

// A thread owns one (model, output, leaf), and clears its counts. A weight that grows with l2
// stands at 0, so that a few wild rows cannot move a leaf.
KERNEL(256) pick_digits(Quantiles quantiles, Leaves leaves, Models models, i32 shift) {
  const i64 ZERO_KEY = 1LL << 31;
  FOR_EACH(leaf, (i64)models.n_models * models.n_outputs * leaves.n_leaves) {
    i64 *counts = quantiles.digits + 256 * leaf, *selection = quantiles.selection + 2 * leaf;
    i64 key = selection[0], to_go = selection[1];
    f64 level = quantiles.levels[leaf / leaves.n_leaves % models.n_outputs];
    f64 rarer = lesser(level, 1.0 - level);
    i64 resting = 1 + (i64)(lesser(leaves.l2, 1e8) * rarer * (1 << WEIGHT_BITS));
    if (shift == 24) {
      i64 total = 0;
      for (int digit = 0; digit < 256; digit++) total += counts[digit];
      key = 0;
      to_go = lesser(total, (i64)ceil(level * total)) + resting;
    }
    if (key == ZERO_KEY >> (shift + 8)) counts[ZERO_KEY >> shift & 255] += 2 * resting;
    int digit = 0;
    while (counts[digit] < to_go) to_go -= counts[digit++];
    selection[0] = key << 8 | digit;
    selection[1] = to_go;
    for (digit = 0; digit < 256; digit++) counts[digit] = 0;
  }
}
