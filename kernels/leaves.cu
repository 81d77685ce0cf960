// Leaf values for every segment, from fixed-point sums of its body's unrounded gradients.
// sums: (segments, n_outputs + 1, n_leaves, 2); the last "output" holds the leaves' weights.
#include "residuals.cuh"
#include "scales.cuh"

// A 64-bit shared atomic would be a compare-and-swap loop, so add two words with a carry.
DEVICE void add_with_carry(u32* low, u32* high, i64 value) {
  u32 low_part = (u32)value, high_part = (u32)(value >> 32);
  if (low_part) high_part += atomicAdd(low, low_part) + low_part < low_part;
  if (high_part) atomicAdd(high, high_part);
}

// A thread owns a row of one segment (grid y) and output (z). With `staged`, a block sums in
// shared memory first: [low word, high word][n_leaves][2].
KERNEL(256) sum_leaves(i64 seed, i64 threshold, i32 bits, i32 first_final, i32 staged,
                       const i64* state, const Segment* segments, const leaf_t* leaves, i64 stride,
                       const f32* g, const f32* h, i64 n_slots, const f32* weights, i32 n_leaves,
                       i64* all_sums) {
  extern __shared__ u32 words[];
  bool of_weights = blockIdx.z == gridDim.z - 1;
  if (of_weights && (int)blockIdx.y != first_final) return;
  Segment segment = segments[blockIdx.y];
  Scales scales(state, bits);
  Bag bag(state, seed, threshold);
  i64* sums = all_sums + ((i64)blockIdx.y * gridDim.z + blockIdx.z) * n_leaves * 2;
  int n_staged = staged ? 2 * n_leaves : 0;
  for (int i = threadIdx.x; i < 2 * n_staged; i += blockDim.x) words[i] = 0;
  __syncthreads();
  FOR_EACH(row, segment.body) {
    i64 values[2] = {0, 0}, slot = blockIdx.z * n_slots + segment.start + row;
    if (of_weights) {
      values[0] = (i64)((weights ? weights[row] : 1.0) * WEIGHT_SCALE);
    } else if (bag.holds(row)) {
      values[0] = (i64)(g[slot] * scales.g);
      values[1] = (i64)(h[slot] * scales.h);
    }
    int at = 2 * leaves[segment.view * stride + row];
#pragma unroll
    for (int i = 0; i < 2; i++) {
      if (staged) add_with_carry(words + at + i, words + n_staged + at + i, values[i]);
      else add_atomically(sums + at + i, values[i]);
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < n_staged; i += blockDim.x) {
    add_atomically(sums + i, (i64)((u64)words[n_staged + i] << 32 | words[i]));
  }
}

// A thread owns one pair of `sums`, and clears it. steps, masses: (segments, n_outputs, n_leaves).
// selection: the quantiles of `pick_digits`, or null.
KERNEL(256) leaf_values(i32 trial, i32 bits, i32 first_final, f64 l2, f64 least_mass, f64 max_step,
                        const i64* state, const i64* selection, i32 n_segments, i32 n_outputs,
                        i32 n_leaves, i64* sums, f64* steps, f64* masses, f64* leaf_weights) {
  Scales scales(state, bits);
  FOR_EACH(i, (i64)n_segments * (n_outputs + 1) * n_leaves) {
    i64 leaf = i % n_leaves, k = i / n_leaves % (n_outputs + 1), s = i / n_leaves / (n_outputs + 1);
    i64 g_sum = sums[2 * i], h_sum = sums[2 * i + 1], at = (s * n_outputs + k) * n_leaves + leaf;
    sums[2 * i] = sums[2 * i + 1] = 0;
    if (k == n_outputs) {
      if (s == first_final) leaf_weights[leaf] = g_sum / WEIGHT_SCALE;
      continue;
    }
    f64 g = g_sum / scales.g, h = h_sum / scales.h, before = trial ? steps[at] : 0.0;
    if (selection) g = residual_of(selection[2 * at]) * h;
    f64 step = h >= least_mass && h + l2 > 0.0 ? (g - l2 * before) / (h + l2) : 0.0;
    steps[at] = before + greater(-max_step, lesser(max_step, step));
    masses[at] = h;
  }
}
