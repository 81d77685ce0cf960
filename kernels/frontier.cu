// The bookkeeping of a depthwise or leaf-wise tree: which nodes to search, and which to split.
#include "choice.cuh"
#include "frontier.cuh"

// The buckets of a split's smaller and larger child. One that need not be built has the node -1.
struct Siblings {
  Bucket smaller, larger;
};

// Whether a split's smaller child is searched, and large enough for its sums to be kept.
DEVICE bool keeps_smaller(const Nodes& nodes, const Frontier& frontier, int split) {
  i32 n_rows = lesser(count_rows(nodes, frontier, 2 * split + 1),
                      count_rows(nodes, frontier, 2 * split + 2));
  return frontier.table[nodes.split_nodes[split]].depth + 1 < frontier.max_depth &&
         n_rows >= greater(frontier.least_rows, frontier.least_kept_rows);
}

// Give a split's children their buffers. If the parent's sums are kept, the larger child inherits
// their buffer, and else takes `spare_buffer`.
DEVICE Siblings open_children(const Nodes& nodes, const Frontier& frontier, int split,
                              int smaller_buffer, int spare_buffer) {
  Node parent = frontier.table[nodes.split_nodes[split]];
  i32 n_first = count_rows(nodes, frontier, 2 * split + 1);
  i32 n_second = count_rows(nodes, frontier, 2 * split + 2);
  int smaller = 2 * split + 1 + (n_second < n_first), larger = 4 * split + 3 - smaller;
  bool may_deepen = parent.depth + 1 < frontier.max_depth;
  bool opens_smaller = may_deepen && lesser(n_first, n_second) >= frontier.least_rows;
  bool opens_larger = may_deepen && greater(n_first, n_second) >= frontier.least_rows;
  bool subtracts = parent.buffer < frontier.n_kept;
  int larger_buffer = subtracts ? parent.buffer : spare_buffer;
  frontier.table[smaller].buffer = opens_smaller ? smaller_buffer : -1;
  frontier.table[larger].buffer = opens_larger ? larger_buffer : -1;
  bool builds_smaller = subtracts ? opens_larger : opens_smaller;
  int half = (parent.depth + 1) & 1;
  return {{builds_smaller ? smaller : -1, half, smaller_buffer, subtracts ? larger_buffer : -1},
          {opens_larger && !subtracts ? larger : -1, half, larger_buffer, -1}};
}

// By the whole block: write the running totals of `count` sizes, from `starts[1]` on.
template <class SizeOf>
DEVICE void lay_end_to_end(i32* starts, int count, SizeOf size_of) {
  i32 earlier = 0;
  for (int first = 0; first < count; first += blockDim.x) {
    int i = first + threadIdx.x;
    Scanned<i32> sizes = scan_block(i < count ? size_of(i) : 0, blockDim.x);
    if (i < count) starts[i + 1] = earlier + sizes.through;
    earlier += sizes.total;
  }
}

// One block, in which a thread owns a split at a time, and then a bucket.
KERNEL(1024) open_nodes(Nodes nodes, Frontier frontier, Buckets buckets, NodeBatch node_batch) {
  int count = node_batch.wave == 0, n_used = count ? 1 : *frontier.n_used;
  if (count && threadIdx.x == 0) {
    frontier.table[0] = {-1, 0, 255, -1, 0, 0, 0};
    buckets.table[0] = {0, 0, 0, -1};
  }
  Range splits = count ? Range{0, 0} : batch_splits(nodes, node_batch);
  for (int first = splits.begin; first < splits.end; first += blockDim.x) {
    int split = first + threadIdx.x;
    bool keeps = split < splits.end && keeps_smaller(nodes, frontier, split);
    Scanned<i32> kept = scan_block<i32>(keeps, blockDim.x);
    int spare_buffer = frontier.n_kept + 2 * (split - splits.begin);
    int smaller_buffer = keeps ? n_used + kept.through - 1 : spare_buffer;
    n_used += kept.total;
    Siblings mine = {{-1}, {-1}};
    if (split < splits.end) {
      mine = open_children(nodes, frontier, split, smaller_buffer, spare_buffer + 1);
    }
    Scanned<i32> built = scan_block((mine.smaller.node >= 0) + (mine.larger.node >= 0), blockDim.x);
    int end = count + built.through;
    if (mine.larger.node >= 0) buckets.table[--end] = mine.larger;
    if (mine.smaller.node >= 0) buckets.table[--end] = mine.smaller;
    count += built.total;
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    *buckets.n_built = count;
    *frontier.n_used = n_used;
  }
  lay_end_to_end(buckets.starts, nodes.n_segments * count, [&](int bucket) {
    Range rows = row_range(nodes, frontier, buckets.table[bucket % count].node, bucket / count);
    buckets.firsts[bucket] = rows.begin;
    return rows.end - rows.begin;
  });
}

// A block owns a node of the batch.
KERNEL(128) propose_splits(SplitSearch search, Nodes nodes, Frontier frontier,
                           NodeBatch node_batch) {
  Range searched = batch_nodes(nodes, node_batch);
  int number = searched.begin + blockIdx.x;
  if (number >= searched.end) return;
  Choice choice = choose(search, blockIdx.x, 1);
  if (threadIdx.x) return;
  Node& node = frontier.table[number];
  node.feature = choice.split.feature;
  node.low = choice.split.low;
  node.high = choice.split.high;
  frontier.gains[number] = choice.gain;
  i32 upper_bits = __double_as_longlong(choice.gain) >> 32;
  frontier.priorities[number] = node.feature >= 0 ? greater(1, upper_bits) : 0;
}

// The priority that a node must exceed to be picked, and how many that only equal it are too.
struct Cutoff {
  i32 priority, n_equals;
};

// By the whole block: find the priority of the `wanted`-th best node, a byte at a time.
DEVICE Cutoff find_cutoff(const i32* priorities, int n_nodes, int wanted) {
  __shared__ i32 digits[4][256];
  if (wanted >= n_nodes) return {0, 0};
  IN_BLOCK(i, 4 * 256) digits[i / 256][i % 256] = 0;
  __syncthreads();
  u32 found = 0;  // the leading bytes of the complement, in which the best node comes first
  i32 rank = wanted - 1;
  for (int byte = 0; byte < 4; byte++) {
    IN_BLOCK(node, n_nodes) {
      u32 leading = ~(u32)priorities[node] >> (24 - 8 * byte);
      if (leading >> 8 == found) atomicAdd(digits[byte] + (leading & 255), 1);
    }
    __syncthreads();
    i32 counts[8];
#pragma unroll
    for (int i = 0; i < 8; i++) counts[i] = digits[byte][threadIdx.x % 32 * 8 + i];
    found = found << 8 | digit_at_rank(counts, rank);
  }
  return {(i32)~found, ~found ? rank + 1 : 0};
}

DEVICE void make_split(const Nodes& nodes, const Frontier& frontier, int number, int split) {
  Node node = frontier.table[number];
  frontier.priorities[number] = 0;
  frontier.table[number].split = split;
  nodes.splits[split] = {node.feature, node.low, node.high};
  nodes.gains[split] = frontier.gains[number];
  nodes.split_leaves[split] = node.leaf;
  nodes.split_nodes[split] = number;
  frontier.table[2 * split + 1] = {-1, 0, 255, -1, node.leaf, node.depth + 1, -1};
  frontier.table[2 * split + 2] = {-1, 0, 255, -1, split + 1, node.depth + 1, -1};
}

// Split the best leaves, in the order of their nodes. Among equals the earliest win.
// One block, in which a thread owns a node at a time, and then a (split, segment).
KERNEL(1024) pick_splits(Nodes nodes, Frontier frontier, i32 wave, i32 size) {
  int first_split = nodes.wave_starts[wave];
  int wanted = lesser(size, nodes.most_leaves - 1 - first_split);
  int n_nodes = wanted ? 2 * first_split + 1 : 0;
  Cutoff cutoff = find_cutoff(frontier.priorities, n_nodes, wanted);
  auto picked = [&](i64 counts) {  // of better nodes in the low word, and equal ones in the high
    return (i32)counts + lesser((i32)(counts >> 32), cutoff.n_equals);
  };
  i64 earlier = 0;
  for (int first = 0; first < n_nodes; first += blockDim.x) {
    int number = first + threadIdx.x;
    i32 priority = number < n_nodes ? frontier.priorities[number] : -1;
    i64 mine = priority == cutoff.priority ? 1LL << 32 : priority > cutoff.priority;
    Scanned<i64> counts = scan_block(mine, blockDim.x);
    int before = picked(earlier + counts.through - mine);
    if (picked(earlier + counts.through) > before) {
      make_split(nodes, frontier, number, first_split + before);
    }
    earlier += counts.total;
  }
  if (threadIdx.x == 0) nodes.wave_starts[wave + 1] = first_split + picked(earlier);
  __syncthreads();
  lay_end_to_end(frontier.starts, picked(earlier) * nodes.n_segments, [&](int i) {
    int number = nodes.split_nodes[first_split + i / nodes.n_segments];
    int at = first_split * nodes.n_segments + i;
    Range rows = row_range(nodes, frontier, number, i % nodes.n_segments);
    frontier.begins[at] = rows.begin;
    frontier.own_counts[2 * at] = frontier.own_counts[2 * at + 1] = 0;
    return rows.end - rows.begin;
  });
}
