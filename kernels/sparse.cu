// Histograms of the sparse features, from their entries alone. A feature's zero bin is what its
// other bins leave of the bucket's total, which waits in the spare place after the feature batch's
// bins.
#include "nodes.cuh"
#include "scales.cuh"

DEVICE i64* sums_at(const Histograms& histograms, i64 bucket, i64 place, int channel) {
  i64 pair = (bucket * histograms.bin_width + place) * histograms.n_searched + channel;
  return histograms.by_bin + pair * 2;
}

// A warp owns a range of the buckets' rows, a lane some of a row's entries, and grid y a channel.
KERNEL(256) add_entries(Bins bins, FixedPointGradients quantized, Nodes nodes, Buckets buckets,
                        Histograms histograms, i32 depth, FeatureBatch batch) {
  int per_segment = buckets_a_segment(nodes, buckets, depth);
  int n_buckets = nodes.n_segments * per_segment;
  int channel = blockIdx.y, lane = threadIdx.x % 32;
  i64 total = first_entry(nodes, buckets, depth, n_buckets);
  i64 n_warps = (i64)gridDim.x * blockDim.x / 32;
  i64 piece = (total + n_warps - 1) / n_warps;
  i64 warp = ((i64)blockIdx.x * blockDim.x + threadIdx.x) / 32;
  i64 at = warp * piece, end = lesser(at + piece, total);
  i64 origin = histograms.features[batch.begin].first_candidate;
  bool has_30_bits = needs_30_bits(quantized);
  int bucket = depth ? lower_bound(buckets.starts, 0, n_buckets, (i32)at + 1) - 1 : 0;
  while (at < end) {
    while (first_entry(nodes, buckets, depth, bucket + 1) <= at) bucket++;
    i64 start = first_entry(nodes, buckets, depth, bucket);
    i64 g_total = 0, h_total = 0;
    Segment segment = nodes.segments[bucket / per_segment];
    BucketRows found(nodes, buckets, quantized.n_positions, bucket);
    for (i64 stop = lesser(end, first_entry(nodes, buckets, depth, bucket + 1)); at < stop; at++) {
      i64 row = depth ? found.rows[at + found.shift] : segment.begin + at - start;
      const i32* word = quantized.values + channel * quantized.n_positions + segment.start + row;
      i64 upper = has_30_bits ? word[quantized.n_searched * quantized.n_positions] : 0;
      i64 g = (*word >> 16) + (upper >> 16) * (1 << GRADIENT_BITS);
      i64 h = (*word & 0xFFFF) + ((upper & 0xFFFF) << GRADIENT_BITS);
      g_total += g;
      h_total += h;
      for (i64 entry = bins.row_starts[row] + lane; entry < bins.row_starts[row + 1]; entry += 32) {
        int f = bins.n_features + bins.entry_features[entry];
        if (f < batch.begin || f >= batch.end) continue;
        i64 place = histograms.features[f].first_candidate - origin + bins.entry_bins[entry];
        i64* sums = sums_at(histograms, bucket, place, channel);
        add_atomically(sums, g);
        add_atomically(sums + 1, h);
      }
    }
    if (lane < 2) {
      i64* totals = sums_at(histograms, bucket, batch.n_candidates, channel);
      add_atomically(totals + lane, lane ? h_total : g_total);
    }
  }
}

// A thread owns one statistic of a (bucket, feature), and grid y a channel.
KERNEL(256) fill_zero_bins(Bins bins, Nodes nodes, Buckets buckets, Histograms histograms,
                           i32 depth, FeatureBatch batch) {
  int n_buckets = nodes.n_segments * buckets_a_segment(nodes, buckets, depth);
  int first = greater(batch.begin, bins.n_features), n_features = batch.end - first;
  i64 origin = histograms.features[batch.begin].first_candidate, step = 2 * histograms.n_searched;
  FOR_EACH(i, 2LL * n_buckets * n_features) {
    int statistic = i % 2, f = first + i / 2 % n_features, bucket = i / 2 / n_features;
    Feature feature = histograms.features[f];
    i64 place = feature.first_candidate - origin;
    i64* sums = sums_at(histograms, bucket, place, blockIdx.y) + statistic;
    i64 left = sums_at(histograms, bucket, batch.n_candidates, blockIdx.y)[statistic];
    for (int bin = 0; bin < feature.n_bins; bin++) left -= sums[bin * step];
    sums[bins.zero_bins[f - bins.n_features] * step] += left;
  }
}

// A thread owns one statistic of a bucket, and grid y a channel.
KERNEL(256) clear_totals(Histograms histograms, i32 n_buckets, FeatureBatch batch) {
  FOR_EACH(i, 2 * n_buckets) sums_at(histograms, i / 2, batch.n_candidates, blockIdx.y)[i % 2] = 0;
}
