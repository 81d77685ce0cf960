// Finding a node's count, a bucket's node and a wave's splits.
// The twins are in backends/layout.py and backends/cpu/buckets.py.
#include "backends/structs.py"

// The calling thread's share of the splits of a wave, which its block has to itself.
#define IN_WAVE(split, nodes, wave)                                                         \
  for (i32 split = nodes.wave_starts[wave] + threadIdx.x; split < nodes.wave_starts[wave + 1]; \
       split += blockDim.x)

// Of the finished tree.
DEVICE int count_leaves(const Nodes& nodes) { return nodes.wave_starts[nodes.n_waves] + 1; }

DEVICE int outside(Split split, int bin) { return bin < split.low || bin > split.high; }

// Where a (part, node) of a symmetric level is, in the counts or the cursors.
DEVICE int count_at(const Nodes& nodes, int level, int part, int node) {
  return ((nodes.n_parts + part) << level) + node;
}

// Among the rows of all workers.
DEVICE bool has_rows(const Nodes& nodes, int level, int part, int node) {
  return level == 0 || nodes.counts[count_at(nodes, level, part, node)];
}

// The buckets of one part, at a level of a symmetric tree.
DEVICE int level_buckets(const Nodes& nodes, int level) {
  return 1 << (nodes.subtracts ? greater(0, level - 1) : level);
}

DEVICE int buckets_a_part(const Nodes& nodes, const Buckets& buckets, int level) {
  return nodes.symmetric ? level_buckets(nodes, level) : *buckets.n_built;
}

// The node of a symmetric tree's bucket: with subtraction, the smaller child of node `bucket`.
DEVICE int built_node(const Nodes& nodes, int level, int part, int bucket) {
  if (level == 0 || !nodes.subtracts) return bucket;
  const i32* counts = nodes.counts + count_at(nodes, level, part, 0);
  int other = bucket + (1 << (level - 1));
  return counts[other] < counts[bucket] ? other : bucket;
}

// The first entry of a bucket. At the root a bucket is a whole part, whose entries are not stored.
DEVICE i64 first_entry(const Nodes& nodes, const Buckets& buckets, int level, int bucket) {
  if (level) return buckets.starts[bucket];
  i64 total = 0;
  for (int part = 0; part < bucket; part++) {
    total += nodes.parts[part].end - nodes.parts[part].begin;
  }
  return total;
}

// Below the root, entry `e` of a bucket is the row `rows[e + shift]`.
struct BucketRows {
  const i32* rows;
  i32 shift;
  DEVICE BucketRows(const Nodes& nodes, const Buckets& buckets, i64 n_slots, int bucket)
      : rows(buckets.rows), shift(0) {
    if (nodes.symmetric) return;
    rows += buckets.table[bucket % *buckets.n_built].half * n_slots;
    shift = buckets.firsts[bucket] - buckets.starts[bucket];
  }
};
