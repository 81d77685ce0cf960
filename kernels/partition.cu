// Choose the split of a symmetric tree's level, and send rows down it.
#include "backends/cuda/shapes.py"
#include "choice.cuh"
#include "columns.cuh"
#include "nodes.cuh"

constexpr int SHARED_COUNTS = 4096;

// The rows of each (segment, child) of a tree level. Few counts are kept in shared memory, in
// several copies, so that the lanes of a warp seldom wait for each other.
struct Tally {
  i32 *shared, *global;
  i32 (*ranges)[2];  // of each segment's rows
  int n_segments, child_bits, copies;

  DEVICE void count(int segment, int child) const {
    int place = (segment << child_bits) + child;
    if (copies) atomicAdd(shared + place * copies + (threadIdx.x & (copies - 1)), 1);
    else atomicAdd(global + place, 1);
  }

  // Of the `n` rows from `first` on. Nearly always, a segment holds all of them or none.
  template <int n>
  DEVICE void count_rows(i32 first, const leaf_t* children) const {
#pragma unroll 1
    for (int segment = 0; segment < n_segments; segment++) {
      i32 begin = ranges[segment][0] - first, end = ranges[segment][1] - first;
      if (begin <= 0 && end >= n && copies) {
        i32* counts = shared + (segment << child_bits) * copies + (threadIdx.x & (copies - 1));
#pragma unroll
        for (int j = 0; j < n; j++) atomicAdd(counts + children[j] * copies, 1);
      } else if (begin < n && end > 0) {
#pragma unroll
        for (int j = 0; j < n; j++) {
          if (begin <= j && j < end) count(segment, children[j]);
        }
      }
    }
  }
};

template <class T>
struct __align__(PARTITION_ROWS) Strip {
  T at[PARTITION_ROWS];
};

// One tree level, in the stored order. A thread owns a strip of rows, or four if the feature is
// sparse. Unless it is the last level, the rows of each (segment, child) are counted.
// With `ways` above 0 every block first chooses the level's split. Else it must be chosen already.
KERNEL(256) partition(SplitSearch search, Bins bins, Nodes nodes, i32 depth, i32 ways) {
  __shared__ i32 counts[SHARED_COUNTS], ranges[8][2];
  Split common;
  if (ways) {
    Choice choice = choose(search, 0, ways);
    if (blockIdx.x == 0) write_splits(nodes, depth, choice);
    common = choice.split;
  } else {
    common = nodes.splits[(1 << depth) - 1];
  }
  int n_segments = depth + 1 < nodes.n_waves ? nodes.n_segments : 0;
  int n_counts = n_segments << (depth + 1);
  int copies = 32;
  while (copies * n_counts > SHARED_COUNTS) copies /= 2;
  IN_BLOCK(i, copies * n_counts) counts[i] = 0;
  IN_BLOCK(segment, n_segments) {
    ranges[segment][0] = nodes.segments[segment].begin;
    ranges[segment][1] = nodes.segments[segment].end;
  }
  __syncthreads();
  i32* own_counts = nodes.own_counts + (n_segments ? count_at(nodes, depth + 1, 0, 0) : 0);
  Tally tally = {counts, own_counts, ranges, n_segments, depth + 1, copies};
  // Both loops may pass the last training row. `route` sets the evaluation rows afterwards.
  if (greater(common.feature, 0) < bins.n_features) {
    const Strip<u8>* common_bins = (const Strip<u8>*)column(bins, greater(common.feature, 0));
    Strip<leaf_t>* leaves = (Strip<leaf_t>*)nodes.leaves;
    FOR_ROWS(strip, (nodes.n_rows + PARTITION_ROWS - 1) / PARTITION_ROWS) {
      Strip<leaf_t> at = {};
      if (depth) at = leaves[strip];
      Strip<u8> found = common_bins[strip];
#pragma unroll
      for (int j = 0; j < PARTITION_ROWS; j++) at.at[j] |= outside(common, found.at[j]) << depth;
      leaves[strip] = at;
      tally.count_rows<PARTITION_ROWS>(PARTITION_ROWS * strip, at.at);
    }
  } else {
    FOR_ROWS(quad, (nodes.n_rows + 3) / 4) {
      Quad<leaf_t> at = {};
      if (depth) at = quad_at(nodes.leaves, quad);
#pragma unroll
      for (int j = 0; j < 4; j++) {
        i32 row = 4 * quad + j;
        if (row >= nodes.n_rows) continue;
        int bin = bin_of(bins, bins.column_of, greater(common.feature, 0), row);
        at.at[j] |= outside(common, bin) << depth;
      }
      quad_at(nodes.leaves, quad) = at;
      tally.count_rows<4>(4 * quad, at.at);
    }
  }
  __syncthreads();
  IN_BLOCK(child, copies ? n_counts : 0) {
    i32 total = 0;
    for (int copy = 0; copy < copies; copy++) {  // from a start that spreads the banks
      total += counts[child * copies + ((child + copy) & (copies - 1))];
    }
    if (total) atomicAdd(own_counts + child, total);
  }
}

// The whole tree. Layer 0 of the grid owns the evaluation rows, and layer p the training rows as
// permutation p sees them. A thread owns a row, or four that go down the same columns.
KERNEL(256) route(Bins bins, Nodes nodes) {
  int permutation = blockIdx.y;
  const i32* column_of = bins.column_of + permutation * bins.n_features;
  leaf_t* leaves = nodes.leaves + permutation * nodes.stride;
  bool by_quads = permutation > 0;
  for (int depth = 0; by_quads && depth < nodes.n_waves; depth++) {
    by_quads = greater(nodes.splits[(1 << depth) - 1].feature, 0) < bins.n_features;
  }
  i32 n_quads = by_quads ? nodes.n_rows / 4 : 0;
  FOR_ROWS(quad, n_quads) {
    Quad<leaf_t> at = {};
    for (int depth = 0; depth < nodes.n_waves; depth++) {
      Split split = nodes.splits[(1 << depth) - 1];
      Quad<u8> found = quad_at(column(bins, column_of[greater(split.feature, 0)]), quad);
#pragma unroll
      for (int j = 0; j < 4; j++) at.at[j] |= outside(split, found.at[j]) << depth;
    }
    quad_at(leaves, quad) = at;
  }
  i32 first_row = permutation ? 4 * n_quads : nodes.n_rows;
  FOR_ROWS(i, permutation ? nodes.n_rows - first_row : nodes.n_eval_rows) {
    int row = first_row + i, node = 0;
    for (int depth = 0; depth < nodes.n_waves; depth++) {
      Split split = nodes.splits[(1 << depth) - 1];
      node |= outside(split, bin_of(bins, column_of, greater(split.feature, 0), row)) << depth;
    }
    leaves[row] = node;
  }
}
