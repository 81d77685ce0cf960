// The part of CUDA C++ that gpuboost's kernels use, for g++. Anything else fails to compile.
#pragma once
#include "launch.h"

#define __global__
#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)  // enforced at launch, by module.py
#define __align__(bytes) __attribute__((aligned(bytes)))
// All fibers run on one thread, so the library's thread-local block is the shared memory.
#define __shared__ thread_local

#define INDEX(which) (Index{coordinate(which, 0), coordinate(which, 1), coordinate(which, 2)})
#define threadIdx INDEX(THREAD)
#define blockIdx INDEX(BLOCK)
#define blockDim INDEX(BLOCK_SIZE)
#define gridDim INDEX(GRID_SIZE)
#define __syncthreads() wait_at_barrier(__LINE__)

#define UNCHECKED __attribute__((no_sanitize("thread", "undefined"), noinline)) static

template <class To, class From>
inline To same_bits(From from) {
  To to = 0;
  __builtin_memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}

inline int __float_as_int(float x) { return same_bits<int>(x); }
inline float __int_as_float(int x) { return same_bits<float>(x); }
inline long long __double_as_longlong(double x) { return same_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return same_bits<double>(x); }

// Only correctly rounded functions: a GPU's exp and log are not the CPU's.
extern "C" double sqrt(double), floor(double), ceil(double), trunc(double), fabs(double);
extern "C" float floorf(float), fabsf(float);

inline int __popc(unsigned x) {
  int count = 0;
  for (; x; x &= x - 1) count++;
  return count;
}
inline int __ffs(int x) { return __builtin_ffs(x); }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  Word bytes = (Word)high << 32 | low;
  unsigned result = 0;
  for (int place = 3; place >= 0; place--) {
    result = result << 8 | (bytes >> 8 * (selector >> 4 * place & 7) & 255);
  }
  return result;
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  return exchange_in_warp(mask, vote, EVERY_LANE);
}

template <class T>
inline T __shfl_sync(unsigned mask, T value, int lane) {
  return same_bits<T>(exchange_in_warp(mask, same_bits<Word>(value), lane));
}

template <class T>
inline T __shfl_xor_sync(unsigned mask, T value, int bits) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ bits);
}

template <class T>
inline T __shfl_up_sync(unsigned mask, T value, unsigned distance) {
  unsigned lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane >= distance ? lane - distance : lane);
}

#define ATOMIC(name, T, result)                                   \
  UNCHECKED T name(T* address, T value) {                         \
    check_atomic(address, sizeof value, __builtin_return_address(0)); \
    T old = *address;                                             \
    *address = result;                                            \
    return old;                                                   \
  }
ATOMIC(atomicAdd, int, (int)((unsigned)old + value))
ATOMIC(atomicAdd, unsigned, old + value)
ATOMIC(atomicAdd, unsigned long long, old + value)
ATOMIC(atomicMax, int, old > value ? old : value)
ATOMIC(atomicMax, unsigned long long, old > value ? old : value)

// A load that is meant to meet atomics, and may see their effect or not.
UNCHECKED int __ldca(const int* address) {
  check_relaxed_load(address, sizeof *address, __builtin_return_address(0));
  return *address;
}

#define COMPARE_AND_SWAP(T)                                           \
  UNCHECKED T atomicCAS(T* address, T expected, T value) {            \
    check_atomic(address, sizeof value, __builtin_return_address(0)); \
    T old = *address;                                                 \
    if (old == expected) *address = value;                            \
    return old;                                                       \
  }
COMPARE_AND_SWAP(int)
COMPARE_AND_SWAP(unsigned long long)

// The compiler itself tells Python what a kernel takes, as a check on the launcher's parsing.
template <class T>
struct Traits {
  static constexpr Parameter value = {sizeof(T), __is_same(T, float) || __is_same(T, double)};
};
template <class T>
struct Traits<T*> {
  static constexpr Parameter value = {Traits<T>::value.size, Traits<T>::value.is_real, true, true};
};
template <class T>
struct Traits<const T*> {
  static constexpr Parameter value = {Traits<T>::value.size, Traits<T>::value.is_real, true, false};
};

// A word holds a number or a pointer itself, and a struct's address.
template <class T>
UNCHECKED const T& argument(const Word* word) {
  return *(const T*)(__is_class(T) ? (const void*)*word : word);
}

template <auto kernel, class... Types>
struct Caller {
  template <int... positions>
  UNCHECKED void run(const Word* arguments) { kernel(argument<Types>(arguments + positions)...); }
};

template <auto kernel, class... Types>
const Entry* describe(void (*)(Types...)) {
  constexpr int count = sizeof...(Types);
  static constexpr Parameter parameters[] = {Traits<Types>::value...};
  static constexpr Entry entry = {
      Caller<kernel, Types...>::template run<__integer_pack(count)...>, count, parameters};
  return &entry;
}
