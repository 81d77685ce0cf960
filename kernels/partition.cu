// Send rows down the splits. Bit d of a row's leaf is the side that it took at level d.
// columns: (columns, stride); leaves: (views, stride).
#include "codes.cuh"

constexpr int SHARED_COUNTS = 4096;

DEVICE int outside(Split split, int bin) { return bin < split.low || bin > split.high; }

// One level of the structure's view. A thread owns four rows at a time. Unless n_parts is 0, the
// rows of each (part, child) are added to tally: (parts, n_nodes).
KERNEL(256) partition(i32 level, i32 symmetric, const Split* all_splits, const u8* columns,
                      i64 stride, i64 n_rows, leaf_t* leaves, const Part* parts, i32 n_parts,
                      i32 n_nodes, i32* tally) {
  __shared__ i32 counts[SHARED_COUNTS], ranges[8][2];
  int n_children = 2 << level, n_shared = n_parts * n_children;
  if (n_shared > SHARED_COUNTS) n_shared = 0;
  for (int i = threadIdx.x; i < n_shared; i += blockDim.x) counts[i] = 0;
  if ((int)threadIdx.x < n_parts) {
    ranges[threadIdx.x][0] = parts[threadIdx.x].begin;
    ranges[threadIdx.x][1] = parts[threadIdx.x].end;
  }
  __syncthreads();
  const Split* splits = all_splits + (1 << level) - 1;
  Split common = splits[0];
  FOR_EACH(quad, (n_rows + 3) / 4) {
    i64 row = 4 * quad;
    Quad<leaf_t> nodes = {};
    Quad<u8> bins = {};
    if (level) nodes = ((const Quad<leaf_t>*)leaves)[quad];
    if (symmetric) bins = ((const Quad<u8>*)(columns + greater(common.feature, 0) * stride))[quad];
#pragma unroll
    for (int j = 0; j < 4; j++) {
      if (row + j >= n_rows) continue;
      Split split = common;
      if (!symmetric) {
        split = splits[nodes.at[j]];
        bins.at[j] = columns[greater(split.feature, 0) * stride + row + j];
      }
      int child = nodes.at[j] | outside(split, bins.at[j]) << level;
      nodes.at[j] = child;
      for (int part = 0; part < n_parts; part++) {
        if (row + j < ranges[part][0] || row + j >= ranges[part][1]) continue;
        if (n_shared) atomicAdd(counts + part * n_children + child, 1);
        else atomicAdd(tally + part * n_nodes + child, 1);
      }
    }
    ((Quad<leaf_t>*)leaves)[quad] = nodes;  // `route` sets the evaluation rows afterwards
  }
  __syncthreads();
  for (int i = threadIdx.x; i < n_shared; i += blockDim.x) {
    if (counts[i]) atomicAdd(tally + i / n_children * n_nodes + i % n_children, counts[i]);
  }
}

// The whole tree. Layer 0 of the grid owns the evaluation rows, and layer v the training rows of
// view v. A thread owns a row. view_columns: (views, n_features).
KERNEL(256) route(i32 depth, const Split* splits, const i32* view_columns, i64 n_features,
                  const u8* columns, i64 stride, i64 n_rows, i64 n_eval_rows, leaf_t* leaves) {
  i64 view = blockIdx.y;
  FOR_EACH(i, view ? n_rows : n_eval_rows) {
    i64 row = view ? i : n_rows + i;
    int node = 0;
    for (int level = 0; level < depth; level++) {
      Split split = splits[(1 << level) - 1 + node];
      i64 column = view_columns[view * n_features + greater(split.feature, 0)];
      node |= outside(split, columns[column * stride + row]) << level;
    }
    leaves[view * stride + row] = node;
  }
}
