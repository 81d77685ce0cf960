// The nodes of a depthwise or leaf-wise tree, and their rows. The twin of backends/frontier.py.
#include "nodes.cuh"
#include "backends/frontier.py"

struct Range {
  i32 begin, end;
};

// The splits whose children are searched, in a batch below the root.
DEVICE Range batch_splits(const Nodes& nodes, NodeBatch node_batch) {
  i32 end = nodes.wave_starts[node_batch.wave];
  i32 begin = lesser(end, nodes.wave_starts[node_batch.wave - 1] + node_batch.first);
  return {begin, lesser(end, begin + node_batch.size)};
}

DEVICE Range batch_nodes(const Nodes& nodes, NodeBatch node_batch) {
  if (node_batch.wave == 0) return {0, 1};
  Range splits = batch_splits(nodes, node_batch);
  return {2 * splits.begin + 1, 2 * splits.end + 1};
}

// A node's training rows among all workers, which the last prefix holds.
DEVICE i32 count_rows(const Nodes& nodes, const Frontier& frontier, int node) {
  if (node == 0) return nodes.n_total_rows;
  i32 total = 0;
  for (int segment = greater(0, nodes.n_segments - 2); segment < nodes.n_segments; segment++) {
    total += frontier.counts[2 * ((node - 1) / 2 * nodes.n_segments + segment) + (node - 1) % 2];
  }
  return total;
}

// Where this worker's rows of a (segment, node) are, in their half of the order.
DEVICE Range row_range(const Nodes& nodes, const Frontier& frontier, int node, int segment) {
  if (node == 0) {
    Segment whole = nodes.segments[segment];
    return {(i32)(whole.start + whole.begin), (i32)(whole.start + whole.end)};
  }
  int at = (node - 1) / 2 * nodes.n_segments + segment, side = (node - 1) % 2;
  i32 begin = frontier.begins[at] + (side ? frontier.own_counts[2 * at] : 0);
  return {begin, begin + frontier.own_counts[2 * at + side]};
}
