// Reductions over a block of whole warps. Every thread must call them; thread 0 gets the result.
#include "types.cuh"

constexpr u32 WHOLE_WARP = 0xFFFFFFFFu;

struct Sum {
  i64 value;
  DEVICE void take(int offset) { value += __shfl_xor_sync(WHOLE_WARP, value, offset); }
  DEVICE void take(Sum other) { value += other.value; }
};

struct Largest {
  i64 value;
  DEVICE void take(int offset) { take(Largest{__shfl_xor_sync(WHOLE_WARP, value, offset)}); }
  DEVICE void take(Largest other) { value = greater(value, other.value); }
};

// The highest value, and among equals the lowest index. An index of -1 stands for none.
struct Best {
  f64 value;
  int index;
  DEVICE void take(int offset) {
    take(Best{__shfl_xor_sync(WHOLE_WARP, value, offset),
              __shfl_xor_sync(WHOLE_WARP, index, offset)});
  }
  DEVICE void take(Best other) {
    bool wins = index < 0 || other.value > value || (other.value == value && other.index < index);
    if (other.index >= 0 && wins) *this = other;
  }
};

template <class T>
DEVICE T reduce_block(T mine) {
  __shared__ T by_warp[32];
  for (int offset = 16; offset; offset >>= 1) mine.take(offset);
  if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = mine;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (u32 warp = 1; warp < blockDim.x / 32; warp++) mine.take(by_warp[warp]);
  }
  __syncthreads();  // the next call writes by_warp again
  return mine;
}

DEVICE void add_block_sum(i64* total, i64 mine) {
  Sum sum = reduce_block(Sum{mine});
  if (threadIdx.x == 0) add_atomically(total, sum.value);
}

// The sum of `mine` over this lane and those below it.
DEVICE i64 scan_warp(i64 mine) {
  for (u32 offset = 1; offset < 32; offset <<= 1) {
    i64 below = __shfl_up_sync(WHOLE_WARP, mine, offset);
    if (threadIdx.x % 32 >= offset) mine += below;
  }
  return mine;
}
