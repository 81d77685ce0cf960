// The exact weighted quantile of each leaf's residuals, found one byte of its key at a time.
// digits: (segments, n_outputs, n_leaves, 256); selection: a leaf's (key so far, weight to go).
#include "residuals.cuh"
#include "scales.cuh"

// A thread owns a row of one segment (grid y) and output (z).
KERNEL(256) count_digits(i32 shift, i64 seed, i64 threshold, const i64* state,
                         const Segment* segments, const leaf_t* leaves, i64 stride, const f32* raw,
                         i64 n_slots, const f32* targets, i32 n_targets, const f32* weights,
                         i32 n_leaves, const i64* selection, i64* digits) {
  Segment segment = segments[blockIdx.y];
  Bag bag(state, seed, threshold);
  int k = blockIdx.z;
  FOR_EACH(row, segment.body) {
    f64 y = targets[lesser(k, n_targets - 1) * stride + row];
    i64 key = residual_key(y - raw[k * n_slots + segment.start + row]);
    i64 leaf = ((i64)blockIdx.y * gridDim.z + k) * n_leaves + leaves[segment.view * stride + row];
    if ((shift < 24 && key >> (shift + 8) != selection[2 * leaf]) || !bag.holds(row)) continue;
    f64 weight = weights ? weights[row] : 1.0;
    add_atomically(digits + 256 * leaf + (key >> shift & 255), (i64)(weight * WEIGHT_SCALE));
  }
}

// A thread owns one (segment, output, leaf), and clears its counts. A weight that grows with l2
// stands at 0, so that a few wild rows cannot move a leaf.
KERNEL(256) pick_digits(i32 shift, const f64* levels, f64 l2, i32 n_outputs, i32 n_leaves,
                        i64 n_all_leaves, i64* selection, i64* digits) {
  const i64 ZERO_KEY = 1LL << 31;
  FOR_EACH(leaf, n_all_leaves) {
    i64* counts = digits + 256 * leaf;
    i64 key = selection[2 * leaf], to_go = selection[2 * leaf + 1];
    f64 level = levels[leaf / n_leaves % n_outputs];
    i64 resting = 1 + (i64)(lesser(l2, 1e8) * lesser(level, 1.0 - level) * WEIGHT_SCALE);
    if (shift == 24) {
      i64 total = 0;
      for (int digit = 0; digit < 256; digit++) total += counts[digit];
      key = 0;
      to_go = lesser(total, (i64)ceil(level * total)) + resting;
    }
    if (key == ZERO_KEY >> (shift + 8)) counts[ZERO_KEY >> shift & 255] += 2 * resting;
    int digit = 0;
    while (counts[digit] < to_go) to_go -= counts[digit++];
    selection[2 * leaf] = key << 8 | digit;
    selection[2 * leaf + 1] = to_go;
    for (digit = 0; digit < 256; digit++) counts[digit] = 0;
  }
}
