// Leaf values for every supporting model, from fixed-point sums of its body's unrounded gradients.
#include "arithmetic.cuh"
#include "residuals.cuh"
#include "scales.cuh"

// A layer of the grid owns one model (y) and output (z), and a thread four rows at a time. The
// first output of the first final model also sums the weights.
// With `copies` above 0 a block sums in shared memory first, and its lanes spread over the copies:
// [low word, high word][gradient, hessian, weight][n_leaves][copies].
KERNEL(256) sum_leaves(Leaves leaves, Gradients gradients, Rows rows, Models models, Nodes nodes,
                       Draws draws, i32 copies) {
  extern __shared__ u32 words[];
  SupportingModel model = models.table[blockIdx.y];
  Exponents exponents(gradients.summary, leaves.bits);
  Bag bag(draws);
  bool with_weights = blockIdx.z == 0 && (int)blockIdx.y == models.first_final;
  int n_leaves = leaves.n_leaves, n_staged = n_leaves * copies, body = model.body;
  i64* of_model = leaves.sums + (i64)blockIdx.y * (models.n_outputs + 1) * n_leaves * 2;
  i64* sums = of_model + (i64)blockIdx.z * n_leaves * 2;
  i64* weight_sums = of_model + (i64)models.n_outputs * n_leaves * 2;
  const leaf_t* leaf_of = nodes.leaves + model.permutation * nodes.stride;
  i64 first_slot = blockIdx.z * models.n_slots + model.start;
  u32 *low = words + (copies ? threadIdx.x % copies : 0), *high = low + 3 * n_staged;
  IN_BLOCK(i, 6 * n_staged) words[i] = 0;
  __syncthreads();
#pragma unroll 1
  FOR_ROWS(quad, (body + 3) / 4) {
    Quad<f32> g = quad_at(gradients.g + first_slot, quad);
    Quad<f32> h = quad_at(gradients.h + first_slot, quad), weights = {1.0f, 1.0f, 1.0f, 1.0f};
    Quad<leaf_t> at = quad_at(leaf_of, quad);
    if (with_weights && rows.weighted) weights = quad_at(rows.weights, quad);
#pragma unroll
    for (int j = 0; j < 4; j++) {
      if (4 * quad + j >= body) break;
      int leaf = at.at[j], place = leaf * copies;
      if (bag.holds(4 * quad + j)) {
        i64 g_fixed = fixed(g.at[j], exponents.g), h_fixed = fixed(h.at[j], exponents.h);
        if (copies) {
          SharedSum{low + place, high + place}.add(g_fixed);
          SharedSum{low + n_staged + place, high + n_staged + place}.add(h_fixed);
        } else {
          add_atomically(sums + 2 * leaf, g_fixed);
          add_atomically(sums + 2 * leaf + 1, h_fixed);
        }
      }
      if (!with_weights) continue;
      place += 2 * n_staged;
      if (!copies) add_atomically(weight_sums + 2 * leaf, fixed(weights.at[j], WEIGHT_BITS));
      else if (!rows.weighted) atomicAdd(low + place, 1u);  // a count, which is scaled below
      else SharedSum{low + place, high + place}.add(fixed(weights.at[j], WEIGHT_BITS));
    }
  }
  __syncthreads();
  IN_BLOCK(i, copies ? (with_weights ? 3 : 2) * n_leaves : 0) {
    bool is_weight = i >= 2 * n_leaves;
    int leaf = is_weight ? i - 2 * n_leaves : i / 2, statistic = is_weight ? 2 : i % 2;
    i64 total = 0;
    for (int copy = 0; copy < copies; copy++) {  // from a start that spreads the banks
      u32* word = words + statistic * n_staged + leaf * copies + ((i + copy) & (copies - 1));
      total += SharedSum{word, word + 3 * n_staged}.value();
    }
    if (is_weight && !rows.weighted) total <<= WEIGHT_BITS;
    add_atomically(is_weight ? weight_sums + 2 * leaf : sums + i, total);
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
