// A metric's sums, which have no known bound, in limbs. The twin of cpu/totals.py.
#include "backends/structs.py"
#include "reduce.cuh"

struct Total {
  i64 limbs[LIMBS] = {};
  DEVICE void add(f64 value) {
    constexpr f64 LIMB = 1 << LIMB_BITS;
    f64 rest = (fabs(value) < LIMB * LIMB ? value : LIMB * LIMB) * (1.0 / LIMB);
#pragma unroll
    for (int limb = LIMBS - 1; limb >= 0; limb--) {
      f64 whole = trunc(rest);
      limbs[limb] += (i64)whole;
      rest = (rest - whole) * LIMB;
    }
  }
  // The same by shifts, since most cards are slow at float64 and at converting to 64 bits.
  DEVICE void add(f32 value) {
    constexpr f32 BOUND = 1LL << 2 * LIMB_BITS;
    i32 bits = __float_as_int(fabsf(value) < BOUND ? value : BOUND);
    i32 place = (bits >> 23 & 255) - 150 + 2 * LIMB_BITS;  // of the last digit
    u32 digits = ((bits & 0x7FFFFF) | 0x800000) >> lesser(greater(-place, 0), 31);
    place = greater(place, 0);
    i32 first = place / LIMB_BITS, shift = place % LIMB_BITS, sign = bits < 0 ? -1 : 1;
    i32 lower = sign * (i32)(digits << shift & ((1 << LIMB_BITS) - 1));
    i32 upper = sign * (i32)(digits >> (LIMB_BITS - shift));
#pragma unroll
    for (int limb = 0; limb < LIMBS; limb++) {
      limbs[limb] += limb == first ? lower : limb == first + 1 ? upper : 0;
    }
  }
  DEVICE void flush(i64* out) {
#pragma unroll
    for (int limb = 0; limb < LIMBS; limb++) add_block_sum(out + limb, limbs[limb]);
  }
};

DEVICE i64* sums_of(const Measurement& job, const Ring& ring, const Draws& draws) {
  return ring.sums + *draws.tree % ring.size * ring.n_sums + job.at;
}
