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
  DEVICE void flush(i64* out) {
#pragma unroll
    for (int limb = 0; limb < LIMBS; limb++) add_block_sum(out + limb, limbs[limb]);
  }
};

DEVICE i64* sums_of(const Measurement& job, const Ring& ring, const Draws& draws) {
  return ring.sums + *draws.tree % ring.size * ring.n_sums + job.at;
}
