// Histograms of the sparse features, from their entries alone. A feature's zero bin is what its
// other bins leave of the bucket's total, which waits in the spare place after the band's bins.
#include "nodes.cuh"
#include "scales.cuh"

DEVICE i64* sums_at(const Histograms& histograms, i64 bucket, i64 place, int plane) {
  i64 pair = (bucket * histograms.bin_width + place) * histograms.n_searched + plane;
  return histograms.by_bin + pair * 2;
}

// A warp owns a stretch of the buckets' rows, a lane some of a row's entries, and grid y a plane.
KERNEL(256) add_entries(Bins bins, Packed packed, Nodes nodes, Buckets buckets,
                        Histograms histograms, i32 level, Band band) {
  int per_part = buckets_a_part(nodes, buckets, level), n_buckets = nodes.n_parts * per_part;
  int plane = blockIdx.y, lane = threadIdx.x % 32;
  i64 total = first_entry(nodes, buckets, level, n_buckets);
  i64 n_warps = (i64)gridDim.x * blockDim.x / 32;
  i64 share = (total + n_warps - 1) / n_warps;
  i64 warp = ((i64)blockIdx.x * blockDim.x + threadIdx.x) / 32;
  i64 at = warp * share, end = lesser(at + share, total);
  i64 origin = histograms.features[band.begin].first_candidate;
  bool wide = is_wide(packed);
  int bucket = level ? lower_bound(buckets.starts, 0, n_buckets, (i32)at + 1) - 1 : 0;
  while (at < end) {
    while (first_entry(nodes, buckets, level, bucket + 1) <= at) bucket++;
    i64 start = first_entry(nodes, buckets, level, bucket);
    i64 g_total = 0, h_total = 0;
    Part part = nodes.parts[bucket / per_part];
    BucketRows found(nodes, buckets, packed.n_slots, bucket);
    for (i64 stop = lesser(end, first_entry(nodes, buckets, level, bucket + 1)); at < stop; at++) {
      i64 row = level ? found.rows[at + found.shift] : part.begin + at - start;
      const i32* word = packed.values + plane * packed.n_slots + part.start + row;
      i64 upper = wide ? word[packed.n_searched * packed.n_slots] : 0;
      i64 g = (*word >> 16) + (upper >> 16) * (1 << PACKED_BITS);
      i64 h = (*word & 0xFFFF) + ((upper & 0xFFFF) << PACKED_BITS);
      g_total += g;
      h_total += h;
      for (i64 entry = bins.row_starts[row] + lane; entry < bins.row_starts[row + 1]; entry += 32) {
        int f = bins.n_features + bins.entry_features[entry];
        if (f < band.begin || f >= band.end) continue;
        i64 place = histograms.features[f].first_candidate - origin + bins.entry_bins[entry];
        i64* sums = sums_at(histograms, bucket, place, plane);
        add_atomically(sums, g);
        add_atomically(sums + 1, h);
      }
    }
    if (lane < 2) {
      i64* totals = sums_at(histograms, bucket, band.n_candidates, plane);
      add_atomically(totals + lane, lane ? h_total : g_total);
    }
  }
}

// A thread owns one statistic of a (bucket, feature), and grid y a plane.
KERNEL(256) fill_zero_bins(Bins bins, Nodes nodes, Buckets buckets, Histograms histograms,
                           i32 level, Band band) {
  int n_buckets = nodes.n_parts * buckets_a_part(nodes, buckets, level);
  int first = greater(band.begin, bins.n_features), n_features = band.end - first;
  i64 origin = histograms.features[band.begin].first_candidate, step = 2 * histograms.n_searched;
  FOR_EACH(i, 2LL * n_buckets * n_features) {
    int statistic = i % 2, f = first + i / 2 % n_features, bucket = i / 2 / n_features;
    Feature feature = histograms.features[f];
    i64 place = feature.first_candidate - origin;
    i64* sums = sums_at(histograms, bucket, place, blockIdx.y) + statistic;
    i64 left = sums_at(histograms, bucket, band.n_candidates, blockIdx.y)[statistic];
    for (int bin = 0; bin < feature.n_bins; bin++) left -= sums[bin * step];
    sums[bins.zero_bins[f - bins.n_features] * step] += left;
  }
}

// A thread owns one statistic of a bucket, and grid y a plane.
KERNEL(256) clear_totals(Histograms histograms, i32 n_buckets, Band band) {
  FOR_EACH(i, 2 * n_buckets) sums_at(histograms, i / 2, band.n_candidates, blockIdx.y)[i % 2] = 0;
}
