// Number the category levels of a batch of groupings (columns or combinations). A layer of the
// grid owns one grouping, and a thread one row. After a sort, a thread owns one place in sorted
// order. The sort and the running sum between `mark_new_keys` and `number_keys` are CuPy's.
#include "codes.cuh"
#include "hashing.cuh"
#include "reduce.cuh"

KERNEL(256) stack_codes(Codes codes, const i32* inputs, const i32* first_levels, i32* ids) {
  i32* own_ids = ids + (i64)blockIdx.y * codes.n_all_rows;
  FOR_ROWS(row, codes.n_all_rows) {
    own_ids[row] = first_levels[blockIdx.y] + code_of(codes, inputs[blockIdx.y], row);
  }
}

// This layer's combination and its hash table. The first row of a level to arrive claims a place
// there, and becomes the level's *owner*. A place holds 1 + its owner, and starts as 0.
struct LevelTable {
  const Codes& codes;
  const i32* factors;
  int n_factors;
  i32* places;
  i64 size;  // a power of two

  DEVICE LevelTable(const Codes& codes, const i32* combinations, int width, i32* tables, i64 size)
      : codes(codes), factors(combinations + blockIdx.y * width), n_factors(0),
        places(tables + blockIdx.y * size), size(size) {
    while (n_factors < width && factors[n_factors] >= 0) n_factors++;
  }

  DEVICE u64 key_of(int row) const {
    u64 key = blockIdx.y;
    for (int i = 0; i < n_factors; i++) key = draw(key, code_of(codes, factors[i], row));
    return key;
  }

  DEVICE bool same_level(int row, int other) const {
    bool same = true;
    for (int i = 0; i < n_factors; i++) {
      same &= code_of(codes, factors[i], row) == code_of(codes, factors[i], other);
    }
    return same;
  }

  // A claim never changes, so a cached read spares a common level's rows the atomic.
  DEVICE int owner_of(int row, u64 key) const {
    for (u64 probe = key;; probe++) {
      i32* place = places + (probe & (size - 1));
      i32 claim = __ldca(place);
      if (claim == 0) claim = atomicCAS(place, 0, row + 1);
      if (claim == 0) return row;
      if (same_level(row, claim - 1)) return claim - 1;
    }
  }
};

KERNEL(256) count_levels(Codes codes, const i32* combinations, i32 width, i32* tables,
                         i64 table_size, i32* counts) {
  LevelTable table(codes, combinations, width, tables, table_size);
  i64 owned = 0;
  FOR_ROWS(row, codes.n_rows) owned += table.owner_of(row, table.key_of(row)) == row;
  owned = reduce_block(Sum{owned}).value;
  if (threadIdx.x == 0) atomicAdd(counts + blockIdx.y, (i32)owned);
}

// An owner takes the next id. Any other row notes its owner as a negative number.
KERNEL(256) claim_levels(Codes codes, const i32* combinations, i32 width, i32 n_rows, i32* tables,
                         i64 table_size, i32* ids, i64* keys, i32* n_keys) {
  LevelTable table(codes, combinations, width, tables, table_size);
  i32* own_ids = ids + (i64)blockIdx.y * n_rows;
  FOR_ROWS(row, n_rows) {
    u64 key = table.key_of(row);
    i32 owner = table.owner_of(row, key), id = ~owner;
    if (owner == row) {
      id = atomicAdd(n_keys, 1);
      keys[id] = key;
    }
    own_ids[row] = id;
  }
}

KERNEL(256) follow_owners(i32 n_rows, i32* ids) {
  i32* own_ids = ids + (i64)blockIdx.y * n_rows;
  FOR_ROWS(row, n_rows) {
    if (own_ids[row] < 0) own_ids[row] = own_ids[~own_ids[row]];
  }
}

// parents: (parents, parent_stride). keys: (extensions, n_rows).
KERNEL(256) pair_keys(Codes codes, const i32* parents, i64 parent_stride, const i32* extensions,
                      i64* keys) {
  Extension extension = ((const Extension*)extensions)[blockIdx.y];
  i64* own_keys = keys + (i64)blockIdx.y * codes.n_rows;
  const i32* parent_ids = parents + extension.parent * parent_stride;
  FOR_ROWS(row, codes.n_rows) {
    i64 entry = parent_ids[row] + extension.shift;
    own_keys[row] = entry << 32 | code_of(codes, extension.factor, row);
  }
}

KERNEL(256) mark_new_keys(const i64* sorted, i64 n, i64* marks) {
  FOR_ROWS(i, n) marks[i] = i == 0 || sorted[i] != sorted[i - 1];
}

// counted: the running sum of the marks.
KERNEL(256) number_keys(const i64* sorted, const i64* order, const i64* counted, i64 n, i32* ids,
                        i64* distinct, i32* count) {
  FOR_ROWS(i, n) {
    ids[order[i]] = counted[i] - 1;
    if (i == 0 || counted[i] != counted[i - 1]) distinct[counted[i] - 1] = sorted[i];
    if (i == n - 1) *count = counted[i];
  }
}
