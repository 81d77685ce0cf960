// Fill the tiles' bundles, and decode their histograms. A bundle is one byte of a row, which holds
// the bin of one feature, or a code for the bins of several. features/bundles.py has the code.
#include "columns.cuh"
#include "nodes.cuh"

// A thread owns a row. `clashes` comes filled with -1.
KERNEL(256) find_clashes(const u8* bins, i64 stride, const i32* features, const i32* zero_bins,
                         i32 n_features, i32 n_rows, i32* clashes) {
  FOR_ROWS(row, n_rows) {
    i32 last = -1;
    for (i32 place = 0; place < n_features; place++) {
      if (bins[features[place] * stride + row] == zero_bins[place]) continue;
      if (last > __ldca(clashes + place)) atomicMax(clashes + place, last);
      last = place;
    }
  }
}

DEVICE u8 code_of(const Bins& bins, const Tiles& tiles, int bundle, i64 row) {
  if (bundle >= tiles.n_bundles) return 0;
  int first = tiles.bundles[bundle].first_feature, end = tiles.bundles[bundle + 1].first_feature;
  if (end - first == 1) return column(bins, first)[row];
  u8 code = 0;
  for (i64 f = first; f < end; f++) code += tiles.encoding[256 * f + column(bins, f)[row]];
  return code;
}

// A layer of the grid owns a tile, and a thread four bundles of a row.
KERNEL(256) fill_tiles(Bins bins, Tiles tiles, i32 first_tile) {
  int tile = first_tile + blockIdx.y;
  int words = (tile == tiles.n_tiles - 1 ? tiles.last_width : TILE_WIDTH) / 4;
  Quad<u8>* out = (Quad<u8>*)(tiles.bins + (i64)tile * TILE_WIDTH * tiles.n_rows);
  FOR_EACH(i, (i64)tiles.n_rows * words) {
    i64 row = i >> (__ffs(words) - 1);
    Quad<u8> word;
#pragma unroll
    for (int j = 0; j < 4; j++) {
      word.at[j] = code_of(bins, tiles, tile * TILE_WIDTH + (i & (words - 1)) * 4 + j, row);
    }
    out[i] = word;
  }
}

// A block owns a (bucket, bundle) (grid x) and a channel (y). A thread owns a code, which it
// clears, and then one statistic of a bin of one of the bundle's features.
KERNEL(256) decode_histograms(Tiles tiles, Nodes nodes, Buckets buckets, Histograms histograms,
                              i32 depth, FeatureBatch batch) {
  __shared__ i64 by_code[256][2];
  int n_bundles = batch.end_bundle - batch.first_bundle;
  int number = batch.first_bundle + blockIdx.x % n_bundles;
  int bucket = blockIdx.x / n_bundles, step = 2 * histograms.n_searched;
  Bundle bundle = tiles.bundles[number];
  int end = tiles.bundles[number + 1].first_feature;
  bool is_built = bucket < nodes.n_segments * buckets_a_segment(nodes, buckets, depth);
  if (!is_built || end - bundle.first_feature == 1) return;
  i64* sums = histograms.by_bin + bucket * histograms.bin_width * step + 2 * blockIdx.y;
  IN_BLOCK(i, 2 * bundle.n_codes) {
    i64* sum = sums + (i64)(bundle.place + i / 2) * step + i % 2;
    by_code[i / 2][i % 2] = *sum;
    *sum = 0;
  }
  __syncthreads();
  const Feature* features = histograms.features;
  int first = features[bundle.first_feature].first_candidate, f = bundle.first_feature;
  IN_BLOCK(i, 2 * (features[end].first_candidate - first)) {
    int candidate = first + i / 2;
    while (features[f + 1].first_candidate <= candidate) f++;
    int bin = candidate - features[f].first_candidate;
    const u8* decoding = tiles.decoding + 256LL * f;
    i64 total = 0;
    for (int code = 0; code < bundle.n_codes; code++) {
      if (decoding[code] == bin) total += by_code[code][i % 2];
    }
    sums[(i64)(candidate - features[batch.begin].first_candidate) * step + i % 2] = total;
  }
}
