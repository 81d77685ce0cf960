// Every file gets this header first. NVRTC has no stdint.h or math.h.
typedef unsigned char u8;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

// The launcher defines LEAF as u8 or u16 by the depth, and NUMBER as f32 or f64 by the input.
typedef LEAF leaf_t;
typedef NUMBER number_t;

// A kernel that keeps to few enough registers for `blocks` of its blocks to share an SM.
#define RESIDENT_KERNEL(most_threads, blocks) \
  extern "C" __global__ void __launch_bounds__(most_threads, blocks)
// Told nothing about resident blocks, the assembler spills registers to fit one more.
#define KERNEL(most_threads) RESIDENT_KERNEL(most_threads, 1)
#define DEVICE __device__ __forceinline__

constexpr u32 WHOLE_WARP = 0xFFFFFFFFu;

// Four neighbours, moved by one instruction.
template <class T>
struct __align__(4 * sizeof(T)) Quad {
  T at[4];
};

// Of an array whose start is aligned: items `4 * number` to `4 * number + 3`.
template <class T>
DEVICE Quad<T>& quad_at(T* items, i32 number) { return ((Quad<T>*)items)[number]; }
template <class T>
DEVICE const Quad<T>& quad_at(const T* items, i32 number) {
  return ((const Quad<T>*)items)[number];
}

// Loop over `count` items, which are dealt to all the threads of the grid.
#define FOR_EACH(index, count)                                                   \
  for (i64 index = (i64)blockIdx.x * blockDim.x + threadIdx.x; index < (count); \
       index += (i64)gridDim.x * blockDim.x)

// The same for rows, whose numbers fit 32 bits. benchmarks/gpu_budget.py looks inside these loops.
#define FOR_ROWS(row, count)                                                \
  for (i32 row = blockIdx.x * blockDim.x + threadIdx.x; row < (i32)(count); \
       row += gridDim.x * blockDim.x)

// Loop over `count` items, which are dealt to the threads of one block.
#define IN_BLOCK(index, count) for (i32 index = threadIdx.x; index < (count); index += blockDim.x)

template <class T>
DEVICE T lesser(T a, T b) { return b < a ? b : a; }

template <class T>
DEVICE T greater(T a, T b) { return b > a ? b : a; }

// Two's complement makes the unsigned atomic right for signed values too.
DEVICE void add_atomically(i64* total, i64 value) {
  if (value) atomicAdd((u64*)total, (u64)value);
}

// A sum in shared memory. A 64-bit atomic there would be a compare-and-swap loop, so the sum is
// two words with a carry.
struct SharedSum {
  u32 *low, *high;
  DEVICE void add(i64 value) const {
    u32 low_word = (u32)value, carried = (u32)(value >> 32);
    if (low_word) carried += atomicAdd(low, low_word) + low_word < low_word;
    if (carried) atomicAdd(high, carried);
  }
  DEVICE i64 value() const { return (i64)((u64)*high << 32 | *low); }
};

// The first place in the ascending `values[begin..end)` that is not below `wanted`.
template <class T>
DEVICE i64 lower_bound(const T* values, i64 begin, i64 end, T wanted) {
  while (begin < end) {
    i64 middle = (begin + end) >> 1;
    if (values[middle] < wanted) begin = middle + 1;
    else end = middle;
  }
  return begin;
}
