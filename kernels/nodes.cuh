// Finding a node's count and a bucket's node.
// The twins are in backends/layout.py and backends/cpu/buckets.py.
#include "backends/structs.py"

// Where a (part, node) of a level is, in the counts or the cursors.
DEVICE int count_at(const Nodes& nodes, int level, int part, int node) {
  return ((nodes.n_parts + part) << level) + node;
}

// Among the rows of all workers.
DEVICE bool has_rows(const Nodes& nodes, int level, int part, int node) {
  return level == 0 || nodes.counts[count_at(nodes, level, part, node)];
}

DEVICE int buckets_a_part(const Nodes& nodes, int level) {
  return 1 << (nodes.subtracts ? greater(0, level - 1) : level);
}

// The node of a bucket: with subtraction, the smaller child of node `bucket`.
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
