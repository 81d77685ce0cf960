// Add a tree to the predictions, and hand it to the host.
#include "arithmetic.cuh"
#include "nodes.cuh"
#include "float32.cuh"

// A layer of the grid owns a supporting model, and a thread four rows at a time.
// `out` may be `models.raw`.
DEVICE void add_increments(const Models& models, const Nodes& nodes, const Leaves& leaves,
                           f32* out) {
  SupportingModel model = models.table[blockIdx.y];
  const leaf_t* leaf_of = nodes.leaves + model.permutation * nodes.stride;
  const f32* increments = leaves.increments + (i64)blockIdx.y * models.n_outputs * leaves.n_leaves;
  i32 length = model.length;
#pragma unroll 1
  FOR_ROWS(quad, (length + 3) / 4) {
    Quad<leaf_t> at = quad_at(leaf_of, quad);
#pragma unroll 1
    for (int k = 0; k < models.n_outputs; k++) {
      i64 first_position = k * models.n_positions + model.start;
      const f32* by_leaf = increments + (i64)k * leaves.n_leaves;
      Quad<f32> raw = quad_at(models.raw + first_position, quad);
#pragma unroll
      for (int j = 0; j < 4; j++) {  // the padding stays 0
        if (4 * quad + j < length) raw.at[j] = narrow32(raw.at[j] + by_leaf[at.at[j]]);
      }
      quad_at(out + first_position, quad) = raw;
    }
  }
}

// The predictions at which a further Newton step takes its gradients.
KERNEL(256) advance(Models models, Nodes nodes, Leaves leaves, Gradients gradients) {
  add_increments(models, nodes, leaves, gradients.g);
}

// The ensemble's leaf: the mean over the final models. `at` counts (output, leaf).
DEVICE f32 leaf_value(const Models& models, const Leaves& leaves, i64 at, f64 rate) {
  f64 total = 0.0;
#pragma unroll 1
  for (i64 m = models.first_final; m < models.n_models; m++) {
    total += leaves.steps[m * models.n_outputs * leaves.n_leaves + at];
  }
  return narrow(rate * (total / (models.n_models - models.first_final)));
}

// The first layer also copies the tree to the ring, and clears what the tree has counted.
RESIDENT_KERNEL(256, 4) add_tree(Models models, Nodes nodes, Leaves leaves, Gradients gradients,
                                 Ring ring, Draws draws) {
  add_increments(models, nodes, leaves, models.raw);
  if (blockIdx.y) return;
  i64 at = *draws.tree % ring.size, n_leaves = leaves.n_leaves, n_outputs = models.n_outputs;
  i64 n_splits = count_leaves(nodes) - 1;
  FOR_EACH(split, n_splits) {
    ring.splits[at * (n_leaves - 1) + split] = nodes.splits[split];
    ring.gains[at * (n_leaves - 1) + split] = nodes.gains[split];
    ring.split_nodes[at * (n_leaves - 1) + split] = nodes.split_nodes[split];
  }
  FOR_EACH(leaf, n_splits + 1) ring.weights[at * n_leaves + leaf] = leaves.weights[leaf];
  FOR_EACH(i, (n_splits + 1) * n_outputs) {
    i64 source = i % n_outputs * n_leaves + i / n_outputs;
    ring.values[at * n_leaves * n_outputs + i] = leaf_value(models, leaves, source, ring.rate);
  }
  FOR_EACH(i, nodes.symmetric ? nodes.n_segments * n_leaves : 0) {
    nodes.own_counts[i] = nodes.cursors[i] = 0;
  }
  FOR_EACH(i, Summary::HESSIAN_SUM + 1) {
    if (i == Summary::INVALID) {
      ring.sums[at * ring.n_sums] = gradients.summary[i];
      ring.n_splits[at] = n_splits;
    }
    gradients.summary[i] = 0;
  }
}

// In float64, as the finished model adds. A thread owns an evaluation row.
KERNEL(256) add_to_evaluation(Models models, Nodes nodes, Ring ring, Draws draws) {
  const f32* values = ring.values + *draws.tree % ring.size * nodes.most_leaves * models.n_outputs;
  FOR_ROWS(row, models.n_eval_rows) {
    const f32* leaf = values + nodes.leaves[nodes.n_rows + row] * models.n_outputs;
    for (i64 k = 0; k < models.n_outputs; k++) {
      models.eval_raw[k * models.n_eval_rows + row] += leaf[k];
    }
  }
}
