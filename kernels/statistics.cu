// Ordered target statistics, from one scan of the stored order.
// The sort and the integer running sum between these kernels are CuPy's. Unless stated, a thread
// owns one row, or one place in sorted order. amounts: (n_rows, n_amounts).
#include "arithmetic.cuh"
#include "columns.cuh"
#include "residuals.cuh"

constexpr int CACHED_LEVELS = 1024;

// A layer of the grid owns one amount, or the count. Global atomics on a common level would queue,
// so a block sums in shared memory for whichever level first claims each place there.
// totals: (levels, n_amounts + 1).
KERNEL(256) level_totals(const i32* ids, const i64* amounts, i64 n_rows, i64 n_amounts,
                         i64* totals) {
  __shared__ i32 owners[CACHED_LEVELS];
  __shared__ u32 low[CACHED_LEVELS], high[CACHED_LEVELS];
  IN_BLOCK(place, CACHED_LEVELS) {
    owners[place] = -1;
    low[place] = high[place] = 0;
  }
  __syncthreads();
  i64 a = blockIdx.y;
  FOR_ROWS(row, n_rows) {
    i64 amount = a < n_amounts ? amounts[row * n_amounts + a] : 1;
    i32 id = ids[row], place = id % CACHED_LEVELS, owner = atomicCAS(owners + place, -1, id);
    if (owner == -1 || owner == id) SharedSum{low + place, high + place}.add(amount);
    else add_atomically(totals + id * (n_amounts + 1) + a, amount);
  }
  __syncthreads();
  IN_BLOCK(place, CACHED_LEVELS) {
    if (owners[place] < 0) continue;
    i64 sum = SharedSum{low + place, high + place}.value();
    add_atomically(totals + owners[place] * (n_amounts + 1) + a, sum);
  }
}

// order: all rows by level, and within it as stored. Evaluation rows come last and add nothing.
// sorted: level << 32 | bundle. in_order: (n_amounts, n_all_rows).
KERNEL(256) gather_amounts(LevelSums sums, const i64* amounts, const i32* bundles, const i64* order,
                           i64* sorted, i64* in_order) {
  FOR_ROWS(i, sums.n_all_rows) {
    i64 row = order[i];
    bool trains = row < sums.n_rows;
    sorted[i] = (i64)sums.ids[row] << 32 | (bundles && trains ? bundles[row] : row);
    for (i64 a = 0; a < sums.n_amounts; a++) {
      in_order[a * sums.n_all_rows + i] = trains ? amounts[row * sums.n_amounts + a] : 0;
    }
  }
}

// The sum of the values at `begin..end`, given their running sum, which may have wrapped round.
DEVICE i64 between(const i64* running, i64 begin, i64 end) {
  return (u64)(end ? running[end - 1] : 0) - (u64)(begin ? running[begin - 1] : 0);
}

// A segmented scan, as differences of the running sum of all of `in_order`.
// `sums.own` is null if each row is alone in its bundle.
KERNEL(256) earlier_sums(LevelSums sums, const i64* order, const i64* sorted, const i64* running) {
  FOR_ROWS(i, sums.n_all_rows) {
    i64 key = sorted[i], row = order[i];
    if (row >= sums.n_rows) continue;
    i64 bundle = i && sorted[i - 1] == key ? lower_bound(sorted, 0, i, key) : i;
    i64 level = lower_bound(sorted, 0, bundle, key >> 32 << 32);
    i64 after = sums.own ? lower_bound(sorted, i + 1, sums.n_all_rows, key + 1) : 0;
    for (i64 a = 0; a < sums.n_amounts; a++) {
      i64 first = a * sums.n_all_rows, at = row * sums.n_amounts + a;
      sums.earlier[at] = between(running, first + level, first + bundle);
      if (sums.own) sums.own[at] = between(running, first + bundle, first + after);
    }
  }
}

// An amount's sum over the rows of the level that come before `row` in a permutation.
DEVICE i64 sum_before(const LevelSums& sums, int row, int permutation, int a) {
  i64 level = sums.ids[row] * (sums.n_amounts + 1LL), at = (i64)row * sums.n_amounts + a;
  i64 total = sums.totals[level + a];
  if (row >= sums.n_rows || sums.totals[level + sums.n_amounts] >= sums.settled) return total;
  if (permutation == 0) return sums.earlier[at];
  i64 turned = sums.earlier[at] - sums.first_half[level + a] + (row < sums.half ? total : 0);
  return permutation == 1 ? turned : total - turned - sums.own[at];
}

DEVICE f64 statistic(const LevelSums& sums, const Recipes& recipes, int r, int row, int permutation) {
  int target = recipes.targets[r];
  if (!target) return sums.totals[sums.ids[row] * (sums.n_amounts + 1LL) + sums.n_amounts];
  f64 amount = sum_before(sums, row, permutation, target) * sums.resolution;
  f64 weight = sum_before(sums, row, permutation, 0) * sums.resolution;
  f64 mass = weight + recipes.strengths[r];
  return mass > 0.0 ? (amount + recipes.strengths[r] * recipes.priors[r]) / mass : recipes.priors[r];
}

// In the stored order. A layer of the grid owns a recipe. values: (recipes, count).
KERNEL(256) statistics(LevelSums sums, Recipes recipes, const i32* rows, i64 count, f64* values) {
  FOR_ROWS(i, count) values[blockIdx.y * count + i] = statistic(sums, recipes, blockIdx.y, rows[i], 0);
}

// Even steps over the central 99.6% of a mean; equal shares of the rows for a count.
// A block owns a recipe, and finds the sample's values of the ranks that it needs, one byte of
// their keys at a time. A thread owns sampled rows, and then a rank.
KERNEL(256) statistic_borders(const f64* sample, i64 count, Recipes recipes, f64* all_borders) {
  constexpr int N_BORDERS = STATISTIC_BINS - 1;
  __shared__ i32 digits[N_BORDERS][256];
  __shared__ i64 found[N_BORDERS];  // each rank's key so far
  bool is_mean = recipes.targets[blockIdx.x];
  int n_ranks = is_mean ? 2 : N_BORDERS, mine = threadIdx.x;
  i64 to_go = (mine + 1) * count / STATISTIC_BINS;
  if (is_mean) to_go = mine ? count - 1 - count / 500 : count / 500;
  if (mine < n_ranks) found[mine] = 0;
  for (int shift = 24; shift >= 0; shift -= 8) {
    IN_BLOCK(i, n_ranks * 256) digits[i / 256][i % 256] = 0;
    __syncthreads();
    IN_BLOCK(i, count) {
      i64 key = residual_key(narrow(sample[blockIdx.x * count + i])) >> shift;
      for (int rank = 0; rank < n_ranks; rank++) {
        if (key >> 8 == found[rank]) atomicAdd(&digits[rank][key & 255], 1);
      }
    }
    __syncthreads();
    if (mine < n_ranks) {
      int digit = 0;
      while (digits[mine][digit] <= to_go) to_go -= digits[mine][digit++];
      found[mine] = found[mine] << 8 | digit;
    }
    __syncthreads();
  }
  if (mine) return;
  f64 *borders = all_borders + blockIdx.x * STATISTIC_BINS, low = residual_of(found[0]);
  int made = 0;
  for (int step = 1; step < STATISTIC_BINS; step++) {
    f64 border = is_mean ? low + (residual_of(found[1]) - low) * (step / (f64)STATISTIC_BINS)
                         : residual_of(found[step - 1]) + 0.5;
    if (made == 0 || border > borders[made - 1]) borders[made++] = border;
  }
  while (made < STATISTIC_BINS) borders[made++] = infinity();
}

// A layer of the grid owns a recipe (y) in a permutation (z). A count is the same in all of them.
KERNEL(256) bin_statistics(LevelSums sums, Recipes recipes, const f64* all_borders, Bins bins,
                           i32 first_feature) {
  int r = blockIdx.y, permutation = blockIdx.z;
  if (permutation && !recipes.targets[r]) return;
  const f64* borders = all_borders + r * STATISTIC_BINS;
  u8* out = column(bins, bins.column_of[permutation * bins.n_features + first_feature + r]);
  FOR_ROWS(row, permutation ? sums.n_rows : sums.n_all_rows) {
    out[row] = find_bin<STATISTIC_BINS>(borders, statistic(sums, recipes, r, row, permutation));
  }
}
