// From sums by bin to sums by candidate, for each built node and, by subtraction, its sibling.
// A block owns one (bucket, plane, feature), and a thread one bin, which it clears.
#include "nodes.cuh"
#include "reduce.cuh"

// Where one statistic of a built node goes. The first child takes the parent's place.
struct Children {
  i64 *first, *second;  // second is null without subtraction
  bool built_second;
  DEVICE void write(i64 candidate, i64 built) const {
    if (!second) {
      first[candidate] = built;
      return;
    }
    i64 sibling = first[candidate] - built;
    first[candidate] = built_second ? sibling : built;
    second[candidate] = built_second ? built : sibling;
  }
};

KERNEL(256) scan(Histograms histograms, Nodes nodes, i32 level, Band band) {
  __shared__ i64 missing[2];
  int n_features = band.end - band.begin, n_searched = histograms.n_searched;
  int f = blockIdx.x % n_features, plane = blockIdx.y, bucket = blockIdx.x / n_features;
  int per_part = buckets_a_part(nodes, level);
  int part = bucket / per_part, parent = bucket % per_part;
  int node = built_node(nodes, level, part, parent);
  int bin = threadIdx.x;
  bool paired = level && nodes.subtracts;
  // The sums of a node without rows are never read, but its sibling may have to move.
  bool sibling_moves = paired && has_rows(nodes, level, part, parent + per_part);
  if (!has_rows(nodes, level, part, node) && !sibling_moves) return;

  Feature feature = histograms.features[band.begin + f];
  i64 at = feature.first_candidate - histograms.features[band.begin].first_candidate + bin;
  i64 own[2] = {0, 0};
  i64 width = histograms.width, node_stride = n_searched * 2 * width;
  if (bin < feature.n_bins) {
    i64* sums = histograms.by_bin + ((bucket * width + at) * n_searched + plane) * 2;
#pragma unroll
    for (int statistic = 0; statistic < 2; statistic++) {
      own[statistic] = sums[statistic];
      sums[statistic] = 0;
      if (bin == 0) missing[statistic] = own[statistic];
    }
  }
  i64* parent_sums = histograms.sums + ((i64)part * histograms.n_nodes + parent) * node_stride;
#pragma unroll
  for (int statistic = 0; statistic < 2; statistic++) {
    Scanned<i64> sum = scan_block(own[statistic], feature.n_bins);
    if (bin >= feature.n_bins) continue;
    i64* first = parent_sums + (plane * 2 + statistic) * width;
    Children children = {first, paired ? first + per_part * node_stride : nullptr, node != parent};
    children.write(at, feature.candidates == Candidates::ONE_HOT ? own[statistic] : sum.through);
    if (feature.candidates == Candidates::WITH_MISSING) {
      children.write(at + feature.n_bins, sum.through - missing[statistic]);
    }
    if (f == 0 && bin == 0) children.write(band.n_candidates, sum.total);
  }
}
