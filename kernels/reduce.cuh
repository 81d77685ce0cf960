// Reductions and scans over a block of whole warps.
// Every thread must call them, and gets the result.

struct Sum {
  i64 value;
  DEVICE Sum from_lane(int offset) const { return {__shfl_xor_sync(WHOLE_WARP, value, offset)}; }
  DEVICE void take(Sum other) { value += other.value; }
};

struct Largest {
  i32 value;
  DEVICE Largest from_lane(int offset) const {
    return {__shfl_xor_sync(WHOLE_WARP, value, offset)};
  }
  DEVICE void take(Largest other) { value = greater(value, other.value); }
};

// The highest value, and among equals the lowest index. An index of -1 stands for none.
struct Best {
  f64 value;
  int index;
  DEVICE Best from_lane(int offset) const {
    return {__shfl_xor_sync(WHOLE_WARP, value, offset), __shfl_xor_sync(WHOLE_WARP, index, offset)};
  }
  DEVICE void take(Best other) {
    bool wins = index < 0 || other.value > value || (other.value == value && other.index < index);
    if (other.index >= 0 && wins) *this = other;
  }
};

template <class T>
DEVICE T reduce_warp(T mine) {
  for (int offset = 16; offset; offset >>= 1) mine.take(mine.from_lane(offset));
  return mine;
}

template <class T>
DEVICE T reduce_block(T mine) {
  __shared__ T by_warp[32];
  mine = reduce_warp(mine);
  if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = mine;
  __syncthreads();
  T all = by_warp[0];
  for (u32 warp = 1; warp < blockDim.x / 32; warp++) all.take(by_warp[warp]);
  __syncthreads();  // the next call writes by_warp again
  return all;
}

DEVICE void add_block_sum(i64* total, i64 mine) {
  Sum sum = reduce_block(Sum{mine});
  if (threadIdx.x == 0) add_atomically(total, sum.value);
}

template <class T>
struct Scanned {
  T through;  // the sum over this thread and those before it
  T total;
};

// The sum over this lane and those before it.
template <class T>
DEVICE T scan_warp(T mine) {
  for (u32 offset = 1; offset < 32; offset <<= 1) {
    T below = __shfl_up_sync(WHOLE_WARP, mine, offset);
    if (threadIdx.x % 32 >= offset) mine += below;
  }
  return mine;
}

// Over the first `count` threads. The others must bring 0, and get nothing.
template <class T>
DEVICE Scanned<T> scan_block(T mine, int count) {
  __shared__ T by_warp[32];
  int my_warp = threadIdx.x / 32, n_warps = my_warp * 32 < count ? (count + 31) / 32 : 0;
  if (n_warps) mine = scan_warp(mine);
  if (threadIdx.x % 32 == 31) by_warp[my_warp] = mine;
  __syncthreads();
  T total = 0;
  for (int warp = 0; warp < n_warps; warp++) {
    if (warp == my_warp) mine += total;
    total += by_warp[warp];
  }
  __syncthreads();  // the next call writes by_warp again
  return {mine, total};
}

// By a warp, whose lanes each bring eight of the 256 digits' counts: the digit of the item that has
// `rank` items before it. The items of lower digits are taken off `rank`.
template <class T>
DEVICE int digit_at_rank(const T (&counts)[8], T& rank) {
  T own = 0;
#pragma unroll
  for (int i = 0; i < 8; i++) own += counts[i];
  T through = scan_warp(own), rest = rank - (through - own);
  int holder = __ffs(__ballot_sync(WHOLE_WARP, through > rank)) - 1, passed = 0;
#pragma unroll
  for (int i = 0; i < 8; i++) {
    if (passed < i || counts[i] > rest) continue;
    rest -= counts[i];
    passed++;
  }
  rank = __shfl_sync(WHOLE_WARP, rest, holder);
  return 8 * holder + __shfl_sync(WHOLE_WARP, passed, holder);
}
