// From sums by bin to sums by candidate, for each built node and, by subtraction, its sibling.
// A block owns one (bucket, plane, feature), and a thread one bin, which it clears.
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

KERNEL(256) scan(Histograms histograms, Nodes nodes, Buckets buckets, i32 level, Band band) {
  __shared__ i64 missing[2];
  int n_features = band.end - band.begin, n_searched = histograms.n_searched;
  int f = blockIdx.x % n_features, plane = blockIdx.y, bucket = blockIdx.x / n_features;
  int per_part = buckets_a_part(nodes, buckets, level);
  if (bucket >= nodes.n_parts * per_part) return;
  int part = bucket / per_part, bin = threadIdx.x;
  int slot, parent_slot, sibling_slot;
  if (nodes.symmetric) {  // the first child takes the parent's place
    int first = bucket % per_part, second = first + per_part;
    slot = built_node(nodes, level, part, first);
    parent_slot = level && nodes.subtracts ? first : -1;
    sibling_slot = first + second - slot;
    // The sums of a node without rows are never read, but its sibling may have to move.
    bool sibling_moves = parent_slot >= 0 && has_rows(nodes, level, part, second);
    if (!has_rows(nodes, level, part, slot) && !sibling_moves) return;
  } else {
    slot = buckets.table[bucket % per_part].slot;
    parent_slot = sibling_slot = buckets.table[bucket % per_part].parent_slot;
  }

  Feature feature = histograms.features[band.begin + f];
  i64 at = feature.first_candidate - histograms.features[band.begin].first_candidate + bin;
  i64 own[2] = {0, 0};
  i64 width = histograms.width, slot_stride = n_searched * 2 * width;
  if (bin < feature.n_bins) {
    i64* sums = histograms.by_bin + ((bucket * histograms.bin_width + at) * n_searched + plane) * 2;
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
    i64* first = histograms.sums + part * (histograms.n_slots * slot_stride) +
                 (plane * 2 + statistic) * width;
    Targets targets = {first + slot * slot_stride, nullptr, nullptr};
    if (parent_slot >= 0) {
      targets.parent = first + parent_slot * slot_stride;
      targets.sibling = first + sibling_slot * slot_stride;
    }
    targets.write(at, feature.candidates == Candidates::ONE_HOT ? own[statistic] : sum.through);
    if (feature.candidates == Candidates::WITH_MISSING) {
      targets.write(at + feature.n_bins, sum.through - missing[statistic]);
    }
    if (f == 0 && bin == 0) targets.write(band.n_candidates, sum.total);
  }
}
