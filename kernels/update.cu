// Add a finished tree to the predictions, and hand it to the host.
// steps: (n_segments, n_outputs, n_leaves).
#include "arithmetic.cuh"
#include "codes.cuh"

// The model's leaf: the mean over the final segments. `at` counts (output, leaf).
DEVICE f32 leaf_value(const f64* steps, i64 per_segment, int first_final, int n_segments, i64 at,
                      f64 rate) {
  f64 total = 0.0;
  for (int s = first_final; s < n_segments; s++) total += steps[s * per_segment + at];
  return narrow(rate * (total / (n_segments - first_final)));
}

// A thread owns a row of one segment (grid y). raw, out: (n_outputs, n_slots); they may be one.
KERNEL(256) advance(f64 rate, const Segment* segments, const leaf_t* leaves, i64 stride,
                    const f64* steps, i32 n_outputs, i32 n_leaves, const f32* raw, f32* out,
                    i64 n_slots) {
  Segment segment = segments[blockIdx.y];
  FOR_EACH(row, segment.length) {
    i64 leaf = leaves[segment.view * stride + row];
    for (i64 k = 0; k < n_outputs; k++) {
      i64 slot = k * n_slots + segment.start + row;
      out[slot] =
          narrow(raw[slot] + rate * steps[((i64)blockIdx.y * n_outputs + k) * n_leaves + leaf]);
    }
  }
}

// A thread owns an evaluation row. raw: (n_outputs, n_rows).
KERNEL(256) advance_eval(f64 rate, i32 first_final, i32 n_segments, const leaf_t* leaves,
                         const f64* steps, i64 n_outputs, i64 n_leaves, f64* raw, i64 n_rows) {
  FOR_EACH(row, n_rows) {
    for (i64 k = 0; k < n_outputs; k++) {
      i64 at = k * n_leaves + leaves[row];
      raw[k * n_rows + row] +=
          leaf_value(steps, n_outputs * n_leaves, first_final, n_segments, at, rate);
    }
  }
}

// One block. The done_ arrays have `ring` entries; values are (n_leaves, n_outputs) in each.
KERNEL(256) record(f64 rate, i32 first_final, i32 n_segments, i64 n_outputs, i64 n_leaves,
                   i64 n_sums, i32 ring, i64* state, const Split* splits, const f64* gains,
                   const f64* steps, const f64* leaf_weights, i64* metric_sums, Split* done_splits,
                   f64* done_gains, f32* done_values, f64* done_weights, i64* done_metrics) {
  i64 at = state[State::TREE] % ring, n_values = n_leaves * n_outputs;
  FOR_EACH(node, n_leaves - 1) {
    done_splits[at * (n_leaves - 1) + node] = splits[node];
    done_gains[at * (n_leaves - 1) + node] = gains[node];
  }
  FOR_EACH(leaf, n_leaves) done_weights[at * n_leaves + leaf] = leaf_weights[leaf];
  FOR_EACH(i, n_values) {
    i64 source = i % n_outputs * n_leaves + i / n_outputs;
    done_values[at * n_values + i] =
        leaf_value(steps, n_values, first_final, n_segments, source, rate);
  }
  FOR_EACH(i, n_sums) {
    done_metrics[at * (n_sums + 1) + i] = metric_sums[i];
    metric_sums[i] = 0;
  }
  __syncthreads();  // every thread has read the number of the tree
  if (threadIdx.x) return;
  done_metrics[at * (n_sums + 1) + n_sums] = state[State::INVALID];
  state[State::TREE]++;
  for (int i = State::TREE + 1; i <= State::INVALID; i++) state[i] = 0;
}
