// A residual as a 32-bit key of the same order, and back.
#include "float32.cuh"

DEVICE i64 residual_key(f32 residual) {
  i64 bits = __float_as_int(narrow32(residual));
  return bits < 0 ? ~bits : bits + (1LL << 31);
}

DEVICE f64 residual_of(i64 key) {
  return __int_as_float((i32)(key >> 31 ? key - (1LL << 31) : ~key));
}
