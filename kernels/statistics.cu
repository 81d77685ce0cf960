// Combinations of categories, and ordered target statistics.
// Sorts and integer running sums between these kernels are CuPy's. A thread owns one row, or
// one place in sorted order.
// amounts and earlier: (rows, n_amounts); totals: (levels, n_amounts + 1).

constexpr int CACHED_LEVELS = 1024;

// keys[i] = high[rows[i]] << 32 | low[i]. Null rows stand for 0, 1, 2, ...
KERNEL(256) pair_keys(const i32* high, const i32* rows, const i32* low, i64 n, i64* keys) {
  FOR_EACH(i, n) keys[i] = (i64)high[rows ? rows[i] : i] << 32 | low[i];
}

KERNEL(256) mark_new_keys(const i64* sorted, i64 n, i64* marks) {
  FOR_EACH(i, n) marks[i] = i == 0 || sorted[i] != sorted[i - 1];
}

// counted: the running sum of the marks.
KERNEL(256) number_keys(const i64* sorted, const i64* order, const i64* counted, i64 n, i32* ids,
                        i64* distinct) {
  FOR_EACH(i, n) {
    ids[order[i]] = counted[i] - 1;
    if (i == 0 || counted[i] != counted[i - 1]) distinct[counted[i] - 1] = sorted[i];
  }
}

// A layer of the grid owns one amount, or the count. Global atomics on a common level would queue,
// so a block sums in shared memory for whichever level first claims each place there.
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

// in_order: (n_amounts, rows), sorted by level and then by position.
KERNEL(256) gather_amounts(const i64* amounts, const i32* rows, const i64* order, i64 n_rows,
                           i64 n_amounts, i64* in_order) {
  FOR_EACH(i, n_rows) {
    i64 row = rows[order[i]];
    for (i64 a = 0; a < n_amounts; a++) in_order[a * n_rows + i] = amounts[row * n_amounts + a];
  }
}

// A segmented scan, as the difference of two running sums: the one before the row's block and
// the one before its level. sorted: level << 32 | block. running: (n_amounts, rows).
KERNEL(256) earlier_sums(const i64* sorted, const i32* rows, const i64* order, const i64* running,
                         i64 n_rows, i64 n_amounts, i64* earlier) {
  FOR_EACH(i, n_rows) {
    i64 key = sorted[i], row = rows[order[i]];
    i64 block = i && sorted[i - 1] == key ? lower_bound(sorted, 0, i, key) : i;
    i64 level = lower_bound(sorted, 0, block, key >> 32 << 32);
    for (i64 a = 0; a < n_amounts; a++) {
      const i64* sums = running + a * n_rows;
      earlier[row * n_amounts + a] = (block ? sums[block - 1] : 0) - (level ? sums[level - 1] : 0);
    }
  }
}

KERNEL(256) statistic(const i32* ids, i64 n_ids, const i64* earlier, i64 n_rows, const i64* totals,
                      i64 n_amounts, i64 target, f64 prior, f64 strength, f64 unit, i64 settled,
                      f64* values) {
  FOR_EACH(row, n_ids) {
    const i64* sums = totals + ids[row] * (n_amounts + 1);
    i64 count = sums[n_amounts];
    if (row < n_rows && count < settled) sums = earlier + row * n_amounts;
    f64 mean = (sums[target] * unit + strength * prior) / (sums[0] * unit + strength);
    values[row] = target ? mean : (f64)count;
  }
}
