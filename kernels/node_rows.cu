// Keep the rows of a depthwise or leaf-wise tree grouped by node, and find each row's leaf.
#include "backends/cuda/shapes.py"
#include "columns.cuh"
#include "frontier.cuh"

// By a warp: move `count` rows of a (split, segment), from its `skipped`-th on, to the other half
// of the order. One atomic reserves the places: the first child's from the start of the node's
// range, and the second's from its end. Sums are integers, so the order within a node does not
// matter.
DEVICE void divide(const Bins& bins, const Nodes& nodes, const Frontier& frontier, int at,
                   i32 size, i32 skipped, i32 count) {
  int lane = threadIdx.x % 32, number = at / nodes.n_segments;
  int depth = frontier.table[nodes.split_nodes[number]].depth;
  Split split = nodes.splits[number];
  i32 begin = frontier.begins[at], first_row = begin - nodes.segments[at % nodes.n_segments].start;
  const i32* source = frontier.order + (depth & 1) * frontier.n_positions + begin;
  i32* target = frontier.order + (~depth & 1) * frontier.n_positions + begin;
  i32 rows[ROWS_A_LANE], n_second = 0;
  u32 seconds[ROWS_A_LANE];  // a bit for each lane
#pragma unroll
  for (int i = 0; i < ROWS_A_LANE; i++) {
    i32 place = skipped + lesser(32 * i + lane, count - 1);
    rows[i] = depth ? source[place] : first_row + place;
  }
  u32 sides = 0;
#pragma unroll
  for (int i = 0; i < ROWS_A_LANE; i++) {
    if (32 * i + lane >= count) continue;
    sides |= outside(split, bin_of(bins, bins.column_of, split.feature, rows[i])) << i;
  }
#pragma unroll
  for (int i = 0; i < ROWS_A_LANE; i++) {
    seconds[i] = 32 * i < count ? __ballot_sync(WHOLE_WARP, sides >> i & 1) : 0;
    n_second += __popc(seconds[i]);
  }
  u64 taken = 0;
  if (lane == 0) {
    taken = atomicAdd((u64*)frontier.own_counts + at, (u64)n_second << 32 | (count - n_second));
  }
  taken = __shfl_sync(WHOLE_WARP, taken, 0);
  i32 first_place = (i32)taken, second_place = size - (i32)(taken >> 32) - n_second;
#pragma unroll
  for (int i = 0; i < ROWS_A_LANE; i++) {
    int before = __popc(seconds[i] & ((1u << lane) - 1));
    i32 place = sides >> i & 1 ? second_place + before : first_place + lane - before;
    if (32 * i + lane < count) target[place] = rows[i];
    second_place += __popc(seconds[i]);
    first_place += 32 - __popc(seconds[i]);
  }
}

// A warp owns ROWS_A_LANE * 32 of the wave's rows at a time, which `starts` lays end to end.
KERNEL(256) split_rows(Bins bins, Nodes nodes, Frontier frontier, i32 wave) {
  constexpr int ROWS_A_WARP = 32 * ROWS_A_LANE;
  int first_split = nodes.wave_starts[wave];
  int n_ranges = (nodes.wave_starts[wave + 1] - first_split) * nodes.n_segments;
  i32 total = frontier.starts[n_ranges];
  i64 warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32, n_warps = gridDim.x * blockDim.x / 32;
  for (i64 first = warp * ROWS_A_WARP; first < total; first += n_warps * ROWS_A_WARP) {
    i32 end = lesser<i64>(first + ROWS_A_WARP, total);
    for (i32 at = first; at < end;) {
      int range = lower_bound(frontier.starts, 0, n_ranges, at + 1) - 1;
      i32 start = frontier.starts[range], stop = frontier.starts[range + 1];
      i32 count = lesser(end, stop) - at;
      divide(bins, nodes, frontier, first_split * nodes.n_segments + range, stop - start,
             at - start, count);
      at += count;
    }
  }
}

// A thread owns a place in the order of the last prefix, which holds all training rows. It follows
// the place down to its leaf. Neighbours take the same path, so their loads are shared.
KERNEL(256) mark_leaves(Nodes nodes, Frontier frontier) {
  Segment last = nodes.segments[nodes.n_segments - 1];
  FOR_ROWS(i, nodes.n_rows) {
    int segment = nodes.n_segments - 1 - (i < last.begin), node = 0;
    i32 place = last.start + i;
    for (int split; (split = frontier.table[node].split) >= 0;) {
      int at = split * nodes.n_segments + segment;
      node = 2 * split + 1 + (place >= frontier.begins[at] + frontier.own_counts[2 * at]);
    }
    int half = frontier.table[node].depth & 1;
    i32 row = node ? frontier.order[half * frontier.n_positions + place] : i;
    nodes.leaves[row] = frontier.table[node].leaf;
  }
}

// Layer 0 of the grid owns the evaluation rows, and layer p the training rows as permutation p sees
// them. A thread owns a row.
KERNEL(256) route_by_node(Bins bins, Nodes nodes, Frontier frontier) {
  int permutation = blockIdx.y;
  const i32* column_of = bins.column_of + permutation * bins.n_features;
  FOR_ROWS(i, permutation ? nodes.n_rows : nodes.n_eval_rows) {
    i32 row = permutation ? i : nodes.n_rows + i;
    Node node = frontier.table[0];
    while (node.split >= 0) {
      int bin = bin_of(bins, column_of, node.feature, row);
      node = frontier.table[2 * node.split + 1 + outside({node.feature, node.low, node.high}, bin)];
    }
    nodes.leaves[permutation * nodes.stride + row] = node.leaf;
  }
}
