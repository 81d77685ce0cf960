// Arithmetic that gives the same bits everywhere. The twin of runtime/arithmetic.py.
#include "runtime/arithmetic.py"

DEVICE f64 infinity() { return __longlong_as_double(0x7FF0000000000000LL); }

DEVICE f64 power_of_two(i64 exponent) { return __longlong_as_double((exponent + 1023) << 52); }

DEVICE f64 exact_exp(f64 x) {
  x = x < -700.0 ? -700.0 : x;
  x = x > 700.0 ? 700.0 : x;
  f64 whole = floor(x * 1.4426950408889634 + 0.5);
  f64 r = x - whole * 0.693145751953125 - whole * 1.4286068203094173e-06;
  f64 series = 1.0 / 39916800.0;
  series = series * r + 1.0 / 3628800.0;
  series = series * r + 1.0 / 362880.0;
  series = series * r + 1.0 / 40320.0;
  series = series * r + 1.0 / 5040.0;
  series = series * r + 1.0 / 720.0;
  series = series * r + 1.0 / 120.0;
  series = series * r + 1.0 / 24.0;
  series = series * r + 1.0 / 6.0;
  series = series * r + 0.5;
  series = series * r + 1.0;
  series = series * r + 1.0;
  return series * power_of_two((i64)whole);
}

// The logarithm of a positive, normal number.
DEVICE f64 exact_log(f64 x) {
  i64 whole = (__double_as_longlong(x) - 0x3FE6A09E667F3BCDLL) >> 52;
  f64 factor = __longlong_as_double(__double_as_longlong(x) - whole * (1LL << 52));
  f64 s = (factor - 1.0) / (factor + 1.0);
  f64 series = 0.0;
#pragma unroll
  for (int odd = 19; odd > 0; odd -= 2) series = series * (s * s) + 1.0 / odd;
  return 2.0 * s * series + whole * LN2;
}

DEVICE f64 sigmoid(f64 x) { return 1.0 / (1.0 + exact_exp(-x)); }

// Round to float32, clear of overflow and of the denormals that CuPy flushes.
DEVICE f32 narrow(f64 x) {
  x = fabs(x) < 1e-30 ? 0.0 : x;
  x = x > 1e30 ? 1e30 : x;
  return (f32)(x < -1e30 ? -1e30 : x);
}

// A user's number as float64. A plain cast would flush a float32 denormal to 0.
DEVICE f64 widen(f64 x) { return x; }
DEVICE f64 widen(f32 x) {
  i32 bits = __float_as_int(x);
  if (bits & 0x7F800000) return x;
  return (bits < 0 ? -1.0 : 1.0) * (bits & 0x7FFFFF) * power_of_two(-149);
}

// 0 for NaN, else 1 + the number of the padded borders below the value.
template <int padded = 256>
DEVICE u8 find_bin(const f64* borders, f64 value) {
  int below = 0;
#pragma unroll
  for (int step = padded / 2; step; step >>= 1) {
    below += borders[below + step - 1] < value ? step : 0;
  }
  return value == value ? below + 1 : 0;
}

DEVICE f64 rank_discount(i64 rank) { return LN2 / exact_log(rank + 2.0); }
