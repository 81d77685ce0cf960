// Borders from a sample, and bins from borders.
#include "arithmetic.cuh"
#include "backends/feature_structs.py"
#include "columns.cuh"
#include "hashing.cuh"
#include "reduce.cuh"

// Between a float's bits and a key of the same order; its own inverse.
DEVICE i64 flip(i64 bits) { return bits ^ ((bits >> 63) & MISSING_KEY); }

DEVICE i64 key_of(number_t number) {
  f64 value = widen(number);
  if (value == 0.0) return 0;  // and so for -0
  return value == value ? flip(__double_as_longlong(value)) : MISSING_KEY;
}

// A thread owns a sampled row. numbers: (rows, n_inputs); sample: (n_inputs, sample_size).
KERNEL(256) sample_rows(const number_t* numbers, i64 n_inputs, const i64* rows, i64 n_sampled,
                        i64* sample, i64 sample_size, i64 at) {
  FOR_EACH(i, n_sampled) {
    for (i64 f = 0; f < n_inputs; f++) {
      sample[f * sample_size + at + i] = key_of(numbers[rows[i] * n_inputs + f]);
    }
  }
}

// A thread owns a row.
KERNEL(256) hash_rows(const number_t* numbers, i64 n_rows, i64 n_inputs, u64* hashes) {
  FOR_EACH(row, n_rows) {
    u64 mixed = 0;
    for (i64 f = 0; f < n_inputs; f++) mixed = draw(mixed, key_of(numbers[row * n_inputs + f]));
    hashes[row] = mixed;
  }
}

// The sorted keys of an input's values. A *heavy* value has enough rows to fill a bin alone.
struct Sorted {
  const i64* keys;
  i64 count, heavy_rows;
  DEVICE bool changes_at(i64 at) const { return at < count && keys[at] != keys[at - 1]; }
  DEVICE bool heavy_from(i64 at) const {
    return at + heavy_rows <= count && keys[at + heavy_rows - 1] == keys[at];
  }
  DEVICE bool heavy_until(i64 at) const {
    return at >= heavy_rows && keys[at - heavy_rows] == keys[at - 1];
  }
  DEVICE f64 border_at(i64 at) const {
    f64 low = __longlong_as_double(flip(keys[at - 1])), high = __longlong_as_double(flip(keys[at]));
    // Infinity is no border: values that differ only by rounding error share a bin.
    if (high - low < 1.0 && (high - low) * ROUNDING_GAPS <= greater(high, -low)) return infinity();
    f64 middle = low * 0.5 + high * 0.5;
    return low <= middle && middle < high ? middle : low;
  }
};

// A heavy value fills a bin alone; the light ones share the other bins evenly.
// A warp owns an input, whose row of the sample is sorted, and tries 32 places at a time for its
// next border. borders: (inputs, 256).
KERNEL(32) find_borders(const i64* sample, i64 sample_size, i64 max_bin, f64* all_borders) {
  const i64* keys = sample + blockIdx.x * sample_size;
  f64* borders = all_borders + blockIdx.x * 256;
  i64 n = lower_bound(keys, 0, sample_size, MISSING_KEY);
  Sorted sorted = {keys, n, (n + max_bin - 1) / max_bin};
  i64 values = 0, heavy = 0, heavy_rows = 0;
  IN_BLOCK(at, n) {
    if (at && !sorted.changes_at(at)) continue;
    values++;
    if (!sorted.heavy_from(at)) continue;
    heavy++;
    heavy_rows += lower_bound(keys, at, n, keys[at] + 1) - at;
  }
  // From here on, these count what is still to be put in a bin.
  values = reduce_warp(Sum{values}).value;
  heavy = reduce_warp(Sum{heavy}).value;
  i64 light_rows = n - reduce_warp(Sum{heavy_rows}).value;
  i64 made = 0, bin_start = 0;
  for (i64 from = 1; from < n && made < max_bin - 1;) {
    i64 at = from + threadIdx.x, bins_left = max_bin - made;
    bool changes = sorted.changes_at(at);
    u32 changing = __ballot_sync(WHOLE_WARP, changes);
    i64 values_after = values - __popc(changing << (31 - threadIdx.x));
    bool cuts = changes && (values_after < bins_left ||
                            sorted.heavy_until(at) || sorted.heavy_from(at) ||
                            (at - bin_start) * (bins_left - heavy) >= light_rows);
    u32 cutting = __ballot_sync(WHOLE_WARP, cuts);
    int last_lane = cutting ? __ffs(cutting) - 1 : 31;
    values -= __popc(changing << (31 - last_lane));
    at = from + last_lane;
    from = at + 1;
    if (!cutting) continue;
    if (threadIdx.x == 0) borders[made] = sorted.border_at(at);
    made++;
    if (sorted.heavy_until(at)) heavy--;
    else light_rows -= at - bin_start;
    bin_start = at;
  }
  IN_BLOCK(i, 256 - made) borders[made + i] = infinity();
}

// A thread owns a row, and a layer of the grid 32 features, whose borders then stay in the cache.
// columns: (features, stride).
KERNEL(256) bin_rows(const number_t* numbers, i64 n_rows, i64 n_inputs, const i32* inputs,
                     i64 n_features, const f64* borders, u8* columns, i64 stride, i64 first_place) {
  i64 first = 32LL * blockIdx.y, last = lesser(first + 32, n_features);
  FOR_EACH(row, n_rows) {
    for (i64 f = first; f < last; f++) {
      f64 value = widen(numbers[row * n_inputs + inputs[f]]);
      columns[f * stride + first_place + row] = find_bin(borders + f * 256, value);
    }
  }
}

// A layer of the grid owns a pair, and a thread a row.
// tables: (pairs, 3, 256), two rows of coordinates and then the borders.
KERNEL(256) bin_rotated(Bins bins, const i32* pairs, const f64* tables) {
  RotatedPair pair = ((const RotatedPair*)pairs)[blockIdx.y];
  const f64* table = tables + blockIdx.y * 3 * 256;
  const u8 *first = column(bins, pair.first), *second = column(bins, pair.second);
  u8* out = column(bins, pair.feature);
  FOR_EACH(row, bins.stride) {
    out[row] = find_bin(table + 512, table[first[row]] + table[256 + second[row]]);
  }
}

// A layer of the grid owns a lookup at a time, and a thread a row.
KERNEL(256) bin_codes(Codes codes, const i32* lookups, i32 n_lookups, const u8* tables, Bins bins) {
  for (int i = blockIdx.y; i < n_lookups; i += gridDim.y) {
    CodeLookup lookup = ((const CodeLookup*)lookups)[i];
    const i32* own_codes = codes.categories + lookup.input * codes.stride;
    u8* out = column(bins, lookup.feature);
    FOR_ROWS(row, codes.n_all_rows) out[row] = tables[lookup.start + own_codes[row]];
  }
}
