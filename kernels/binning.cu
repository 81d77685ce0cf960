// Borders from a sample, and bins from borders.
#include "arithmetic.cuh"
#include "hashing.cuh"

constexpr i64 MISSING_KEY = 0x7FFFFFFFFFFFFFFFLL;

// Between a float's bits and a key of the same order; its own inverse.
DEVICE i64 flip(i64 bits) { return bits ^ ((bits >> 63) & MISSING_KEY); }

DEVICE i64 key_of(number_t number) {
  f64 value = widen(number);
  return value == 0.0 ? 0 : value == value ? flip(__double_as_longlong(value)) : MISSING_KEY;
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
KERNEL(256) fingerprint_rows(const number_t* numbers, i64 n_rows, i64 n_inputs, u64* prints) {
  FOR_EACH(row, n_rows) {
    u64 mixed = 0;
    for (i64 f = 0; f < n_inputs; f++) mixed = draw(mixed, key_of(numbers[row * n_inputs + f]));
    prints[row] = mixed;
  }
}

DEVICE i64 run_end(const i64* keys, i64 at, i64 end) {
  i64 after = at + 1;
  while (after < end && keys[after] == keys[at]) after++;
  return after;
}

// A thread owns an input, whose row of the sample is sorted. borders: (n_inputs, 256).
KERNEL(32) find_borders(const i64* sample, i64 n_inputs, i64 sample_size, i64 max_bin,
                        f64* borders) {
  FOR_EACH(f, n_inputs) {
    const i64* keys = sample + f * sample_size;
    i64 n = lower_bound(keys, 0, sample_size, MISSING_KEY);
    // A heavy value fills a bin alone; the light ones share the other bins evenly.
    i64 runs = 0, heavy = 0, light = 0;
    for (i64 at = 0, count; at < n; at += count) {
      count = run_end(keys, at, n) - at;
      runs++;
      if (count * max_bin >= n) heavy++;
      else light += count;
    }
    i64 made = 0, filled = 0;
    for (i64 at = 0, after = run_end(keys, 0, n); after < n && made < max_bin - 1;) {
      i64 following = run_end(keys, after, n);
      bool is_heavy = (after - at) * max_bin >= n;
      runs--;
      if (is_heavy) heavy--;
      else filled += after - at;
      bool beside_heavy = is_heavy || (following - after) * max_bin >= n;
      if (runs < max_bin - made || beside_heavy || filled * (max_bin - made - heavy) >= light) {
        f64 low = __longlong_as_double(flip(keys[at]));
        f64 high = __longlong_as_double(flip(keys[after]));
        f64 middle = low * 0.5 + high * 0.5;
        borders[f * 256 + made++] = low <= middle && middle < high ? middle : low;
        light -= filled;
        filled = 0;
      }
      at = after;
      after = following;
    }
    while (made < 256) borders[f * 256 + made++] = infinity();
  }
}

// A thread owns a row, and a layer of the grid 32 features, whose borders then stay in the cache.
// places: (rows,) or null, which puts row r at first_place + r. columns: (features, stride).
KERNEL(256) bin_rows(const number_t* numbers, i64 n_rows, i64 n_inputs, const i32* inputs,
                     i64 n_features, const f64* borders, const i32* places, i64 first_place,
                     u8* columns, i64 stride) {
  i64 first = 32LL * blockIdx.y, last = lesser(first + 32, n_features);
  FOR_EACH(row, n_rows) {
    i64 place = places ? places[row] : first_place + row;
    if (place < 0) continue;
    for (i64 f = first; f < last; f++) {
      f64 value = widen(numbers[row * n_inputs + inputs[f]]);
      columns[f * stride + place] = find_bin(borders + f * 256, value);
    }
  }
}

// A thread owns a row. table: (3, 256), two rows of coordinates and then the borders.
KERNEL(256) bin_rotated(const u8* first, const u8* second, const f64* table, i64 n_rows,
                        u8* column) {
  FOR_EACH(row, n_rows) {
    column[row] = find_bin(table + 512, table[first[row]] + table[256 + second[row]]);
  }
}

// A thread owns four bytes of a row's tile, and a layer of the grid one tile.
// tiles: (tiles, n_rows, width).
KERNEL(256) fill_tiles(const u8* columns, i64 stride, i64 n_features, i64 first_tile, i64 n_rows,
                       i32 width, u8* tiles) {
  i64 tile = first_tile + blockIdx.y, words = width / 4;
  FOR_EACH(i, n_rows * words) {
    Quad<u8> bins;
    for (int j = 0; j < 4; j++) {
      i64 f = tile * width + i % words * 4 + j;
      bins.at[j] = f < n_features ? columns[f * stride + i / words] : 0;
    }
    ((Quad<u8>*)tiles)[tile * n_rows * words + i] = bins;
  }
}
