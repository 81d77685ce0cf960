// NVRTC has no stdint.h or math.h. The launcher reads these names to check arguments.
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

// Told nothing about resident blocks, the assembler spills registers to fit one more.
#define KERNEL(most_threads) extern "C" __global__ void __launch_bounds__(most_threads, 1)
#define DEVICE __device__ __forceinline__

// Four neighbours, moved by one instruction.
template <class T>
struct __align__(4 * sizeof(T)) Quad {
  T at[4];
};

// The calling thread's share of `count` items.
#define FOR_EACH(index, count)                                                   \
  for (i64 index = (i64)blockIdx.x * blockDim.x + threadIdx.x; index < (count); \
       index += (i64)gridDim.x * blockDim.x)

template <class T>
DEVICE T lesser(T a, T b) { return b < a ? b : a; }

template <class T>
DEVICE T greater(T a, T b) { return b > a ? b : a; }

// Two's complement makes the unsigned atomic right for signed values too.
DEVICE void add_atomically(i64* total, i64 value) {
  if (value) atomicAdd((u64*)total, (u64)value);
}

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
