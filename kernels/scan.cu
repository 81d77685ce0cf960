// From sums by bin to sums by candidate, for each built node and, by subtraction, its sibling.
// A block owns one (bucket, channel, feature), and a thread one bin, which it clears.
#include "nodes.cuh"
#include "reduce.cuh"

// Where one statistic of a built node goes, and that of its sibling, which is `parent` less it.
struct Targets {
  i64 *built, *parent, *sibling;  // the last two are null without subtraction
  DEVICE void write(i64 at, i64 sum) const {
    if (parent) sibling[at] = parent[at] - sum;
    built[at] = sum;
  }
};

KERNEL(256) scan(Histograms histograms, Nodes nodes, Buckets buckets, i32 depth,
                 FeatureBatch batch) {
  __shared__ i64 missing[2];
  int n_features = batch.end - batch.begin, n_searched = histograms.n_searched;
  int f = blockIdx.x % n_features, channel = blockIdx.y, bucket = blockIdx.x / n_features;
  int per_segment = buckets_a_segment(nodes, buckets, depth);
  if (bucket >= nodes.n_segments * per_segment) return;
  int segment = bucket / per_segment, bin = threadIdx.x;
  int buffer, parent_buffer, sibling_buffer;
  if (nodes.symmetric) {  // the first child takes the parent's place
    int first = bucket % per_segment, second = first + per_segment;
    buffer = built_node(nodes, depth, segment, first);
    parent_buffer = depth && nodes.subtracts ? first : -1;
    sibling_buffer = first + second - buffer;
    // The sums of a node without rows are never read, but its sibling may have to move.
    bool sibling_moves = parent_buffer >= 0 && has_rows(nodes, depth, segment, second);
    if (!has_rows(nodes, depth, segment, buffer) && !sibling_moves) return;
  } else {
    buffer = buckets.table[bucket % per_segment].buffer;
    parent_buffer = sibling_buffer = buckets.table[bucket % per_segment].parent_buffer;
  }

  Feature feature = histograms.features[batch.begin + f];
  i64 at = feature.first_candidate - histograms.features[batch.begin].first_candidate + bin;
  i64 own[2] = {0, 0};
  i64 width = histograms.width, buffer_stride = n_searched * 2 * width;
  if (bin < feature.n_bins) {
    i64* sums = histograms.by_bin +
        ((bucket * histograms.bin_width + at) * n_searched + channel) * 2;
#pragma unroll
    for (int statistic = 0; statistic < 2; statistic++) {
      own[statistic] = sums[statistic];
      sums[statistic] = 0;
      if (bin == 0) missing[statistic] = own[statistic];
    }
  }
#pragma unroll
  for (int statistic = 0; statistic < 2; statistic++) {
    Scanned<i64> sum = scan_block(own[statistic], feature.n_bins);
    if (bin >= feature.n_bins) continue;
    i64* first = histograms.sums + segment * (histograms.n_buffers * buffer_stride) +
                 (channel * 2 + statistic) * width;
    Targets targets = {first + buffer * buffer_stride, nullptr, nullptr};
    if (parent_buffer >= 0) {
      targets.parent = first + parent_buffer * buffer_stride;
      targets.sibling = first + sibling_buffer * buffer_stride;
    }
    targets.write(at, feature.split_kind == SplitKind::ONE_HOT ? own[statistic] : sum.through);
    if (feature.split_kind == SplitKind::WITH_MISSING) {
      targets.write(at + feature.n_bins, sum.through - missing[statistic]);
    }
    if (f == 0 && bin == 0) targets.write(batch.n_candidates, sum.total);
  }
}
