// Numbering the levels of a combination. A thread owns one row, or one place in sorted order.
// The sort and the running sum between `mark_new_keys` and `number_keys` are CuPy's.
#include "hashing.cuh"
#include "reduce.cuh"

KERNEL(256) mix_codes(i64* keys, const i32* codes, i64 n) {
  FOR_ROWS(row, n) keys[row] = draw(keys[row], codes[row]);
}

KERNEL(256) pair_keys(const i32* parents, const i32* codes, i64 n, i64* keys) {
  FOR_ROWS(row, n) keys[row] = (i64)parents[row] << 32 | codes[row];
}

// Each distinct key claims one place of a hash table, which then holds 1 + one of its rows.
// Keys are hashes already. The table starts as zeros, and its size is a power of two.
KERNEL(256) count_keys(const i64* keys, i64 n, i32* table, i64 table_size, i64* count) {
  i64 claimed = 0;
  FOR_ROWS(row, n) {
    for (u64 place = keys[row];; place++) {
      i32 owner = atomicCAS(table + (place & (table_size - 1)), 0, row + 1);
      claimed += owner == 0;
      if (owner == 0 || keys[owner - 1] == keys[row]) break;
    }
  }
  add_block_sum(count, claimed);
}

KERNEL(256) mark_new_keys(const i64* sorted, i64 n, i64* marks) {
  FOR_ROWS(i, n) marks[i] = i == 0 || sorted[i] != sorted[i - 1];
}

// counted: the running sum of the marks.
KERNEL(256) number_keys(const i64* sorted, const i64* order, const i64* counted, i64 n, i32* ids,
                        i64* distinct, i64* count) {
  FOR_ROWS(i, n) {
    ids[order[i]] = counted[i] - 1;
    if (i == 0 || counted[i] != counted[i - 1]) distinct[counted[i] - 1] = sorted[i];
    if (i == n - 1) *count = counted[i];
  }
}
