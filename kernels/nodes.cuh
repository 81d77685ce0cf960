// Finding a node's count, a bucket's node and a wave's splits.
// The twins are in backends/layout.py and backends/cpu/buckets.py.
#include "backends/structs.py"

// Loop over the splits of a wave, which are dealt to the threads of one block.
#define IN_WAVE(split, nodes, wave)                                                         \
  for (i32 split = nodes.wave_starts[wave] + threadIdx.x; split < nodes.wave_starts[wave + 1]; \
       split += blockDim.x)

// The number of leaves of the finished tree.
DEVICE int count_leaves(const Nodes& nodes) { return nodes.wave_starts[nodes.n_waves] + 1; }

DEVICE int outside(Split split, int bin) { return bin < split.low || bin > split.high; }

// Where a (segment, node) of a symmetric tree's level is, in the counts or the cursors.
DEVICE int count_at(const Nodes& nodes, int depth, int segment, int node) {
  return ((nodes.n_segments + segment) << depth) + node;
}

// Whether any worker has rows in this (segment, node).
DEVICE bool has_rows(const Nodes& nodes, int depth, int segment, int node) {
  return depth == 0 || nodes.counts[count_at(nodes, depth, segment, node)];
}

// The buckets of one segment, at a level of a symmetric tree.
DEVICE int buckets_at_depth(const Nodes& nodes, int depth) {
  return 1 << (nodes.subtracts ? greater(0, depth - 1) : depth);
}

DEVICE int buckets_a_segment(const Nodes& nodes, const Buckets& buckets, int depth) {
  return nodes.symmetric ? buckets_at_depth(nodes, depth) : *buckets.n_built;
}

// The node of a symmetric tree's bucket: with subtraction, the smaller child of node `bucket`.
DEVICE int built_node(const Nodes& nodes, int depth, int segment, int bucket) {
  if (depth == 0 || !nodes.subtracts) return bucket;
  const i32* counts = nodes.counts + count_at(nodes, depth, segment, 0);
  int other = bucket + (1 << (depth - 1));
  return counts[other] < counts[bucket] ? other : bucket;
}

// The first entry of a bucket. At the root a bucket is a whole segment, whose entries are not
// stored.
DEVICE i64 first_entry(const Nodes& nodes, const Buckets& buckets, int depth, int bucket) {
  if (depth) return buckets.starts[bucket];
  i64 total = 0;
  for (int segment = 0; segment < bucket; segment++) {
    total += nodes.segments[segment].end - nodes.segments[segment].begin;
  }
  return total;
}

// Below the root, entry `e` of a bucket is the row `rows[e + shift]`.
struct BucketRows {
  const i32* rows;
  i32 shift;
  DEVICE BucketRows(const Nodes& nodes, const Buckets& buckets, i64 n_positions, int bucket)
      : rows(buckets.rows), shift(0) {
    if (nodes.symmetric) return;
    rows += buckets.table[bucket % *buckets.n_built].half * n_positions;
    shift = buckets.firsts[bucket] - buckets.starts[bucket];
  }
};
