// Sums of many rows into a few of many totals.

// Global atomics on a common total would queue, so a block sums in shared memory for whichever
// total first claims each place there. It must be `__shared__`, and every thread must call `clear`
// and `flush`. Total `i` is `totals[i * stride]`.
template <int size>
struct CachedSums {
  i32 owners[size];
  u32 low[size], high[size];

  DEVICE void clear() {
    IN_BLOCK(place, size) {
      owners[place] = -1;
      low[place] = high[place] = 0;
    }
    __syncthreads();
  }

  DEVICE void add(i64* totals, i64 stride, i32 i, i64 amount) {
    i32 place = (u32)i % size, owner = atomicCAS(owners + place, -1, i);
    if (owner == -1 || owner == i) SharedSum{low + place, high + place}.add(amount);
    else add_atomically(totals + i * stride, amount);
  }

  DEVICE void flush(i64* totals, i64 stride) {
    __syncthreads();
    IN_BLOCK(place, size) {
      if (owners[place] < 0) continue;
      add_atomically(totals + owners[place] * stride, SharedSum{low + place, high + place}.value());
    }
  }
};
