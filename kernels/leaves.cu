// Leaf values for every supporting model, from fixed-point sums of its body's unrounded gradients.
#include "arithmetic.cuh"
#include "backends/cuda/shapes.py"
#include "residuals.cuh"
#include "scales.cuh"

// A thread owns a row of one model (grid y) and output (z); the last layer sums weights.
// Up to STAGED_LEAVES, a block sums in shared memory first: [low word, high word][2][n_leaves].
KERNEL(256) sum_leaves(Leaves leaves, Gradients gradients, Rows rows, Models models, Nodes nodes,
                       Draws draws) {
  extern __shared__ u32 words[];
  bool of_weights = (int)blockIdx.z == models.n_outputs;
  if (of_weights && (int)blockIdx.y != models.first_final) return;
  SupportingModel model = models.table[blockIdx.y];
  Exponents exponents(gradients.summary, leaves.bits);
  Bag bag(draws);
  int n_leaves = leaves.n_leaves, n_staged = n_leaves <= STAGED_LEAVES ? 2 * n_leaves : 0;
  i64* sums = leaves.sums + ((i64)blockIdx.y * gridDim.z + blockIdx.z) * n_leaves * 2;
  const leaf_t* leaf_of = nodes.leaves + model.permutation * nodes.stride;
  IN_BLOCK(i, 2 * n_staged) words[i] = 0;
  __syncthreads();
  FOR_ROWS(row, model.body) {
    i64 values[2] = {0, 0};
    i64 slot = blockIdx.z * models.n_slots + model.start + row;
    if (of_weights) {
      values[0] = fixed(weight_of(rows, row), WEIGHT_BITS);
    } else if (bag.holds(row)) {
      values[0] = fixed(gradients.g[slot], exponents.g);
      values[1] = fixed(gradients.h[slot], exponents.h);
    }
    int leaf = leaf_of[row];
#pragma unroll
    for (int statistic = 0; statistic < 2; statistic++) {
      u32* low = words + statistic * n_leaves + leaf;
      if (n_staged) SharedSum{low, low + n_staged}.add(values[statistic]);
      else add_atomically(sums + 2 * leaf + statistic, values[statistic]);
    }
  }
  __syncthreads();
  IN_BLOCK(i, n_staged) {
    u32* low = words + i % 2 * n_leaves + i / 2;
    add_atomically(sums + i, SharedSum{low, low + n_staged}.value());
  }
}

// A Newton step from 0, or when `refining` from the last step.
// A thread owns one pair of the sums, and clears it.
KERNEL(256) leaf_values(Leaves leaves, Gradients gradients, Quantiles quantiles, Models models,
                        i32 refining, f64 rate) {
  Exponents exponents(gradients.summary, leaves.bits);
  i64 n_leaves = leaves.n_leaves, n_outputs = models.n_outputs;
  FOR_EACH(i, models.n_models * (n_outputs + 1) * n_leaves) {
    i64 leaf = i % n_leaves, k = i / n_leaves % (n_outputs + 1), m = i / n_leaves / (n_outputs + 1);
    i64 g_sum = leaves.sums[2 * i], h_sum = leaves.sums[2 * i + 1];
    leaves.sums[2 * i] = leaves.sums[2 * i + 1] = 0;
    if (k == n_outputs) {
      if (m == models.first_final) leaves.weights[leaf] = g_sum * power_of_two(-WEIGHT_BITS);
      continue;
    }
    i64 at = (m * n_outputs + k) * n_leaves + leaf;
    f64 g = g_sum * power_of_two(-exponents.g), h = h_sum * power_of_two(-exponents.h);
    f64 before = refining ? leaves.steps[at] : 0.0, l2 = leaves.l2;
    if (quantiles.selects) g = residual_of(quantiles.selection[2 * at]) * h;
    f64 step = 0.0, knee = leaves.knees[k];
    if (h >= leaves.least_mass && h + l2 > 0.0) {
      step = (g - l2 * before) / (h + l2);
      f64 value = before + step;
      if (greater(value, -value) > knee && h > 0.0) {
        step = (g - l2 * (value > 0.0 ? knee : -knee)) / h;
      }
    }
    step = before + greater(-leaves.max_step, lesser(leaves.max_step, step));
    leaves.steps[at] = step;
    leaves.masses[at] = h;
    leaves.increments[at] = narrow(rate * step);
  }
}
