// Leaf values for every supporting model, from fixed-point sums of its body's unrounded gradients.
#include "arithmetic.cuh"
#include "nodes.cuh"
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
  i64 first_position = blockIdx.z * models.n_positions + model.start;
  u32 *low = words + (copies ? threadIdx.x % copies : 0), *high = low + 3 * n_staged;
  IN_BLOCK(i, 6 * n_staged) words[i] = 0;
  __syncthreads();
#pragma unroll 1
  FOR_ROWS(quad, (body + 3) / 4) {
    Quad<f32> g = quad_at(gradients.g + first_position, quad);
    Quad<f32> h = quad_at(gradients.h + first_position, quad), weights = {1.0f, 1.0f, 1.0f, 1.0f};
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

// A node's value after a Newton step from `before`; `unmoved` if it is too light.
DEVICE f64 newton(const Leaves& leaves, f64 knee, f64 g, f64 h, f64 before, f64 prior,
                  f64 unmoved) {
  f64 l2 = leaves.l2;
  if (!(h >= leaves.least_mass && h + l2 > 0.0)) return unmoved;
  if (leaves.l1 > 0.0) g -= greater(-leaves.l1, lesser(leaves.l1, g + h * before + l2 * prior));
  f64 step = (g - l2 * (before - prior)) / (h + l2), distance = before + step - prior;
  if (greater(distance, -distance) > knee && h > 0.0) {
    step = (g - l2 * (distance > 0.0 ? knee : -knee)) / h;
  }
  return before + greater(-leaves.max_step, lesser(leaves.max_step, step));
}

// By the whole block: give each leaf its parent's value, where each node is shrunk toward its own
// parent. The first two rows of `work` come with the leaves' sums.
DEVICE void find_priors(const Leaves& leaves, const Nodes& nodes, f64 knee, f64* work,
                        f64* priors) {
  int n = leaves.n_leaves;
  f64 *g = work, *h = work + n, *split_g = work + 2 * n, *split_h = work + 3 * n;
  if (threadIdx.x == 0) priors[0] = 0.0;
  for (int wave = nodes.n_waves - 1; wave >= 0; wave--) {
    __syncthreads();
    IN_WAVE(split, nodes, wave) {
      int leaf = nodes.split_leaves[split];
      split_g[split] = g[leaf] += g[split + 1];
      split_h[split] = h[leaf] += h[split + 1];
    }
  }
  for (int wave = 0; wave < nodes.n_waves; wave++) {
    IN_WAVE(split, nodes, wave) {  // each thread has the splits that it had on the way up
      int leaf = nodes.split_leaves[split];
      f64 prior = priors[leaf];
      if (nodes.splits[split].feature >= 0) {
        prior = newton(leaves, knee, split_g[split], split_h[split], 0.0, prior, prior);
      }
      priors[leaf] = priors[split + 1] = prior;
    }
    __syncthreads();
  }
}

// A Newton step from 0, or when `refining` from the last step. A block owns a model (grid x) and an
// output (y, from `first_output` on), and a thread a leaf at a time, whose sums it clears. The
// output after the last stands for the weights.
KERNEL(256) leaf_values(Leaves leaves, Gradients gradients, Quantiles quantiles, Models models,
                        Nodes nodes, i32 first_output, i32 refining, f64 rate) {
  int m = blockIdx.x, k = first_output + blockIdx.y, n_leaves = count_leaves(nodes);
  i64* sums = leaves.sums + ((i64)m * (models.n_outputs + 1) + k) * leaves.n_leaves * 2;
  if (k == models.n_outputs) {
    IN_BLOCK(leaf, m == models.first_final ? n_leaves : 0) {
      leaves.weights[leaf] = sums[2 * leaf] * power_of_two(-WEIGHT_BITS);
      sums[2 * leaf] = 0;
    }
    return;
  }
  Exponents exponents(gradients.summary, leaves.bits);
  i64 first = ((i64)m * models.n_outputs + k) * leaves.n_leaves;
  f64 knee = leaves.knees[k], *priors = leaves.priors + first;
  auto read_sums = [&](int leaf, f64& g, f64& h) {
    bool is_small = leaves.least_weight > 0.0 && leaves.weights[leaf] < leaves.least_weight;
    g = is_small ? 0.0 : sums[2 * leaf] * power_of_two(-exponents.g);
    h = is_small ? 0.0 : sums[2 * leaf + 1] * power_of_two(-exponents.h);
    if (quantiles.selects) g = residual_of(quantiles.selection[2 * (first + leaf)]) * h;
  };
  if (leaves.to_parent && !refining) {
    f64* work = leaves.scratch + LEAF_SCRATCH * first;
    IN_BLOCK(leaf, n_leaves) read_sums(leaf, work[leaf], work[leaves.n_leaves + leaf]);
    find_priors(leaves, nodes, knee, work, priors);
  }
  IN_BLOCK(leaf, n_leaves) {
    f64 g, h, before = refining ? leaves.steps[first + leaf] : 0.0;
    read_sums(leaf, g, h);
    sums[2 * leaf] = sums[2 * leaf + 1] = 0;
    f64 step = newton(leaves, knee, g, h, before, priors[leaf], refining ? before : priors[leaf]);
    leaves.steps[first + leaf] = step;
    leaves.masses[first + leaf] = h;
    leaves.increments[first + leaf] = narrow(rate * step);
  }
}
