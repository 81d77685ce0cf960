// From sums by bin to sums by candidate, for each built node and, by subtraction, its sibling.
//
// A warp owns one (bucket, plane, feature), and clears the bins that it reads. `features` begins
// at the group. histograms: (buckets, n_cells, n_searched, 2);
// sums: (parts, n_nodes, n_searched, 2, n_cells); counts: (parts, n_nodes).
#include "reduce.cuh"
#include "scales.cuh"

// Where one statistic of a built node goes. The first child takes the parent's place.
struct Children {
  i64 *first, *second;  // second is null without subtraction
  bool built_second;
  DEVICE void write(i64 cell, i64 built) const {
    if (!second) {
      first[cell] = built;
      return;
    }
    i64 sibling = first[cell] - built;
    first[cell] = built_second ? sibling : built;
    second[cell] = built_second ? built : sibling;
  }
};

KERNEL(256) scan(i32 level, i32 subtracts, i32 n_buckets, i32 per_part, i32 n_nodes,
                 const Feature* features, i32 n_features, i32 n_searched, const i32* all_counts,
                 i64* histograms, i64* sums, i64 n_cells) {
  i64 warp = ((i64)blockIdx.x * blockDim.x + threadIdx.x) / 32;
  int lane = threadIdx.x % 32, f = warp % n_features, plane = warp / n_features % n_searched;
  i64 bucket = warp / n_features / n_searched;
  if (bucket >= n_buckets) return;
  int part = bucket / per_part, parent = bucket % per_part;
  const i32* counts = all_counts + part * n_nodes;
  int node = built_node(counts, parent, level, subtracts);
  bool paired = level && subtracts;
  // The sums of a node without rows are never read, but its sibling may have to move.
  bool empty = level && counts[node] == 0;
  if (empty && !(paired && counts[parent + per_part])) return;

  Feature feature = features[f];
  i64 first_cell = feature.first_cell - features[0].first_cell;
  i64 totals_cell = features[n_features].first_cell - features[0].first_cell;
  i64 node_stride = n_searched * 2 * n_cells;
  for (int statistic = 0; statistic < 2; statistic++) {
    i64* first =
        sums + ((i64)part * n_nodes + parent) * node_stride + (plane * 2 + statistic) * n_cells;
    Children children = {first, paired ? first + per_part * node_stride : nullptr, node != parent};
    i64 before = 0, missing = 0;
    for (int base = 0; base < feature.n_bins; base += 32) {
      int bin = base + lane;
      i64 own = 0;
      if (bin < feature.n_bins) {
        i64* cell = histograms + ((bucket * n_cells + first_cell + bin) * n_searched + plane) * 2;
        own = cell[statistic];
        cell[statistic] = 0;
      }
      i64 through = before + scan_warp(own);
      before = __shfl_sync(WHOLE_WARP, through, 31);
      if (base == 0) missing = __shfl_sync(WHOLE_WARP, own, 0);
      if (bin >= feature.n_bins) continue;
      children.write(first_cell + bin, feature.cells == Cells::ONE_HOT ? own : through);
      if (feature.cells == Cells::WITH_MISSING) {
        children.write(first_cell + feature.n_bins + bin, through - missing);
      }
    }
    if (f == 0 && lane == 0) children.write(totals_cell, before);
  }
}
