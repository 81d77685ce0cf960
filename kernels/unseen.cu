// Move the evaluation rows with an unseen level to where the finished model will put them.
#include "columns.cuh"
#include "nodes.cuh"

// Of the leaves below a node.
struct Subtree {
  f64 weight;
  f64 mean;    // of their values, by weight
  f64 unseen;  // the same, if the splits on a column send the row as they send an unseen level
};

// A block owns a column (x) and an output at a time (y). It folds the last tree from the leaves up,
// and a thread owns a split of each wave, whose node takes the place of its first child.
KERNEL(256) find_shifts(Unseen unseen, Bins bins, Models models, Nodes nodes, Ring ring,
                        Draws draws) {
  i64 n_leaves = nodes.most_leaves, first_leaf = *draws.tree % ring.size * n_leaves;
  Subtree* below = (Subtree*)unseen.scratch + (blockIdx.x * gridDim.y + blockIdx.y) * n_leaves;
  const u8* made_from = unseen.made_from + (i64)blockIdx.x * unseen.n_features;
  int witness = unseen.columns[blockIdx.x].witness;
  for (int k = blockIdx.y; k < models.n_outputs; k += gridDim.y) {
    IN_BLOCK(leaf, count_leaves(nodes)) {
      f64 value = ring.values[(first_leaf + leaf) * models.n_outputs + k];
      below[leaf] = {ring.weights[first_leaf + leaf], value, value};
    }
    for (int wave = nodes.n_waves - 1; wave >= 0; wave--) {
      __syncthreads();
      IN_WAVE(number, nodes, wave) {
        Split split = nodes.splits[number];
        if (split.feature < 0) continue;  // every row goes to the first child
        int node = nodes.split_leaves[number];
        Subtree first = below[node], second = below[number + 1];
        f64 weight = first.weight + second.weight;
        f64 first_fraction = weight > 0.0 ? first.weight / weight : 0.5;
        f64 second_fraction = weight > 0.0 ? second.weight / weight : 0.5;
        f64 mean = first_fraction * first.mean + second_fraction * second.mean;
        f64 reached = first_fraction * first.unseen + second_fraction * second.unseen;
        if (made_from[split.feature]) {
          int bin = bin_of(bins, bins.column_of, split.feature, witness);
          reached = split.low <= bin && bin <= split.high ? first.unseen : second.unseen;
        }
        below[node] = {weight, mean, reached};
      }
    }
    if (threadIdx.x == 0) {
      unseen.shifts[(i64)blockIdx.x * models.n_outputs + k] = below[0].mean - below[0].unseen;
    }
    __syncthreads();  // the next output takes the same places
  }
}

// A thread owns an evaluation row.
KERNEL(256) add_shifts(Unseen unseen, Models models, i64 stride) {
  FOR_ROWS(row, models.n_eval_rows) {
    for (i64 c = 0; c < unseen.n_columns; c++) {
      UnseenColumn column = unseen.columns[c];
      if (unseen.codes[column.input * stride + models.n_rows + row] < column.size) continue;
#pragma unroll 1
      for (i64 k = 0; k < models.n_outputs; k++) {
        models.eval_raw[k * models.n_eval_rows + row] += unseen.shifts[c * models.n_outputs + k];
      }
    }
  }
}
