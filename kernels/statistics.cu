// Ordered target statistics of a batch of columns or combinations, from one scan of the stored
// order. The sort and the integer running sum between these kernels are CuPy's. Unless stated, a
// thread owns one row, or one place in sorted order. amounts: (n_rows, n_amounts).
#include "arithmetic.cuh"
#include "backends/feature_structs.py"
#include "cached_sums.cuh"
#include "columns.cuh"
#include "reduce.cuh"
#include "residuals.cuh"

// A layer of the grid owns one amount or the count (y) of one grouping (z).
// all_ids: (groupings, stride). totals: (levels, n_amounts + 1).
KERNEL(256) level_totals(const i32* all_ids, i64 stride, const i64* amounts, i64 n_rows,
                         i64 n_amounts, i64* totals) {
  __shared__ CachedSums<1024> sums;
  sums.clear();
  i64 a = blockIdx.y;
  const i32* ids = all_ids + blockIdx.z * stride;
  FOR_ROWS(row, n_rows) {
    sums.add(totals + a, n_amounts + 1, ids[row], a < n_amounts ? amounts[row * n_amounts + a] : 1);
  }
  sums.flush(totals + a, n_amounts + 1);
}

// order: all cells by level, and within it as stored. Evaluation rows come last and add nothing.
// sorted: level << 32 | group. in_order: (n_amounts, cells).
KERNEL(256) gather_amounts(LevelSums sums, const i64* amounts, const i32* group_numbers,
                           const i64* order, i64* sorted, i64* in_order) {
  i32 n_cells = sums.n_groupings * sums.n_all_rows;
  FOR_ROWS(i, n_cells) {
    i32 cell = order[i], row = cell % sums.n_all_rows;
    bool trains = row < sums.n_rows;
    sorted[i] = (i64)sums.ids[cell] << 32 | (group_numbers && trains ? group_numbers[row] : row);
    for (i64 a = 0; a < sums.n_amounts; a++) {
      in_order[a * n_cells + i] = trains ? amounts[(i64)row * sums.n_amounts + a] : 0;
    }
  }
}

// The sum of the values at `begin..end`, given their running sum, which may have wrapped round.
DEVICE i64 between(const i64* running, i64 begin, i64 end) {
  return (u64)(end ? running[end - 1] : 0) - (u64)(begin ? running[begin - 1] : 0);
}

// A segmented scan, as differences of the running sum of all of `in_order`. A level's last row in
// the first half, and its last training row, also write the sums up to themselves.
KERNEL(256) scan_levels(LevelSums sums, const i64* order, const i64* sorted, const i64* running) {
  i32 n_cells = sums.n_groupings * sums.n_all_rows, n_amounts = sums.n_amounts;
  FOR_ROWS(i, n_cells) {
    i32 cell = order[i], row = cell % sums.n_all_rows;
    if (row >= sums.n_rows) continue;
    i64 key = sorted[i], id = key >> 32;
    i64 group = i && sorted[i - 1] == key ? lower_bound(sorted, 0, i, key) : i;
    i64 level = lower_bound(sorted, 0, group, id << 32);
    i64 after = sums.in_groups ? lower_bound(sorted, i + 1, n_cells, key + 1) : 0;
    bool goes_on = i + 1 < n_cells && sorted[i + 1] >> 32 == id;
    i32 next_row = goes_on ? (i32)order[i + 1] % sums.n_all_rows : sums.n_rows;
    for (i64 a = 0; a <= n_amounts; a++) {
      i64 first = a * n_cells, through = i + 1 - level;  // after the amounts comes the count
      if (a < n_amounts) {
        i64 at = (i64)cell * n_amounts + a;
        sums.earlier[at] = between(running, first + level, first + group);
        if (sums.in_groups) sums.own[at] = between(running, first + group, first + after);
        through = between(running, first + level, first + i + 1);
      }
      i64 place = id * (n_amounts + 1) + a;
      if (row < sums.half && next_row >= sums.half) sums.first_half[place] = through;
      if (next_row >= sums.n_rows) sums.totals[place] = through;
    }
  }
}

// An amount's sum over the rows of the level that come before `row` in a permutation.
DEVICE i64 sum_before(const LevelSums& sums, int cell, int row, int permutation, int a) {
  i64 level = sums.ids[cell] * (sums.n_amounts + 1LL), at = (i64)cell * sums.n_amounts + a;
  i64 total = sums.totals[level + a];
  bool is_unordered = sums.totals[level + sums.n_amounts] >= sums.unordered_from;
  if (row >= sums.n_rows || is_unordered) return total;
  if (permutation == 0) return sums.earlier[at];
  i64 turned = sums.earlier[at] - sums.first_half[level + a] + (row < sums.half ? total : 0);
  if (permutation == 1) return turned;
  return total - turned - sums.own[sums.in_groups ? at : (i64)row * sums.n_amounts + a];
}

DEVICE f64 smoothed_mean(const Recipes& recipes, int r, f64 amount, f64 weight) {
  f64 strength = recipes.strengths[r], prior = recipes.priors[r], mass = weight + strength;
  return mass > 0.0 ? (amount + strength * prior) / mass : prior;
}

// Of the grouping and the recipe that this layer (y) of the grid owns.
DEVICE f64 statistic(const LevelSums& sums, const Recipes& recipes, int row, int permutation) {
  int r = blockIdx.y % recipes.n_recipes, target = recipes.targets[r];
  int cell = blockIdx.y / recipes.n_recipes * sums.n_all_rows + row;
  if (!target) return sums.totals[sums.ids[cell] * (sums.n_amounts + 1LL) + sums.n_amounts];
  f64 amount = sum_before(sums, cell, row, permutation, target) * sums.resolution;
  f64 weight = sum_before(sums, cell, row, permutation, 0) * sums.resolution;
  return smoothed_mean(recipes, r, amount, weight);
}

// In the stored order. values: (groupings * recipes, count).
KERNEL(256) statistics(LevelSums sums, Recipes recipes, const i32* rows, i64 count, f64* values) {
  FOR_ROWS(i, count) values[blockIdx.y * count + i] = statistic(sums, recipes, rows[i], 0);
}

// Even steps over the central 99.6% of a mean; equal fractions of the rows for a count.
// A block owns a grouping's recipe, and finds the sample's values of the ranks that it needs, one
// byte of their keys at a time. A thread owns sampled rows, and then a warp owns a rank. Ranks
// whose keys agree so far share the counts of the first of them, so a row adds to one at most.
KERNEL(1024) statistic_borders(const f64* sample, i32 count, Recipes recipes, f64* all_borders) {
  constexpr int N_BORDERS = STATISTIC_BINS - 1;
  __shared__ i32 digits[N_BORDERS][256];
  __shared__ u32 found[N_BORDERS];  // each rank's key so far, ascending
  bool is_mean = recipes.targets[blockIdx.x % recipes.n_recipes];
  int n_ranks = is_mean ? 2 : N_BORDERS, rank = threadIdx.x / 32;
  bool leads = rank < n_ranks && threadIdx.x % 32 == 0;
  i32 to_go = (rank + 1LL) * count / STATISTIC_BINS;
  if (is_mean) to_go = rank ? count - 1 - count / 500 : count / 500;
  u32 my_key = 0;
  if (leads) found[rank] = 0;
  for (int shift = 24; shift >= 0; shift -= 8) {
    IN_BLOCK(i, n_ranks * 256) digits[i / 256][i % 256] = 0;
    __syncthreads();
    IN_BLOCK(i, count) {
      u32 key = residual_key(narrow(sample[(i64)blockIdx.x * count + i])) >> shift;
      int first = lower_bound(found, 0, n_ranks, key >> 8);
      if (first < n_ranks && found[first] == key >> 8) atomicAdd(&digits[first][key & 255], 1);
    }
    int shared_with = rank < n_ranks ? lower_bound(found, 0, n_ranks, my_key) : 0;
    __syncthreads();
    if (rank < n_ranks) {
      i32 counts[8];
#pragma unroll
      for (int i = 0; i < 8; i++) counts[i] = digits[shared_with][threadIdx.x % 32 * 8 + i];
      my_key = my_key << 8 | digit_at_rank(counts, to_go);
    }
    if (leads) found[rank] = my_key;
    __syncthreads();
  }
  if (threadIdx.x) return;
  f64 *borders = all_borders + blockIdx.x * STATISTIC_BINS, low = residual_of(found[0]), last = 0.0;
  int made = 0;
  for (int step = 1; step < STATISTIC_BINS; step++) {
    f64 border = is_mean ? low + (residual_of(found[1]) - low) * (step / (f64)STATISTIC_BINS)
                         : residual_of(found[step - 1]) + 0.5;
    if (made == 0 || border > last) borders[made++] = last = border;
  }
  while (made < STATISTIC_BINS) borders[made++] = infinity();
}

// A layer of the grid owns a grouping's recipe (y) in a permutation (z). A count is the same in
// all.
KERNEL(256) bin_statistics(LevelSums sums, Recipes recipes, const f64* all_borders, Bins bins,
                           const i32* first_features) {
  int r = blockIdx.y % recipes.n_recipes, permutation = blockIdx.z;
  if (permutation && !recipes.targets[r]) return;
  const f64* borders = all_borders + blockIdx.y * STATISTIC_BINS;
  int feature = first_features[blockIdx.y / recipes.n_recipes] + r;
  u8* out = column(bins, bins.column_of[permutation * bins.n_features + feature]);
  FOR_ROWS(row, permutation ? sums.n_rows : sums.n_all_rows) {
    out[row] = find_bin<STATISTIC_BINS>(borders, statistic(sums, recipes, row, permutation));
  }
}

// A layer of the grid owns a lookup, and a thread a level.
KERNEL(256) bin_levels(const i64* totals, i64 n_amounts, f64 resolution, Recipes recipes,
                       const f64* all_borders, const i32* lookups, u8* out) {
  LevelLookup lookup = ((const LevelLookup*)lookups)[blockIdx.y];
  const f64* borders = all_borders + (i64)lookup.borders * STATISTIC_BINS;
  int target = recipes.targets[lookup.recipe];
  FOR_EACH(level, lookup.n_levels + 1) {
    const i64* sums = totals + (lookup.first_level + level) * (n_amounts + 1);
    bool is_seen = level < lookup.n_levels;
    f64 value = is_seen ? sums[n_amounts] : 0;
    if (target) {
      i64 amount = is_seen ? sums[target] : 0, weight = is_seen ? sums[0] : 0;
      value = smoothed_mean(recipes, lookup.recipe, amount * resolution, weight * resolution);
    }
    out[lookup.start + level] = find_bin<STATISTIC_BINS>(borders, value);
  }
}
