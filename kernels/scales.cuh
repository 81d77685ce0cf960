// A tree's fixed-point scales, its bag, and a row's weight. The twin of cpu/scales.py.
#include "backends/structs.py"
#include "hashing.cuh"
#include "float32.cuh"

// Whether the largest gradient is over 2**10 times the typical one, so that 15 bits would round
// typical gradients too coarsely.
DEVICE bool needs_30_bits(const FixedPointGradients& quantized) {
  const i64* summary = quantized.summary;
  i64 largest = (summary[Summary::MAX_GRADIENT] >> 23) - 10;
  return quantized.may_need_30_bits &&
         largest * summary[Summary::EXPONENT_COUNT] > summary[Summary::EXPONENT_SUM];
}

// The exponents of the powers of two that bring every gradient, and every hessian, under 2**bits.
struct Exponents {
  int g, h;
  DEVICE Exponents(const i64* summary, int bits)
      : g(bits + 126 - (int)(summary[Summary::MAX_GRADIENT] >> 23)),
        h(bits + 126 - (int)(summary[Summary::MAX_HESSIAN] >> 23)) {}
};

DEVICE u64 row_key(const Draws& draws, int channel) {
  return draw(stream(draws.seed, Purpose::ROUNDING, *draws.tree), channel);
}

struct Bag {
  u64 key;
  i64 threshold;
  int first_row;
  DEVICE Bag(const Draws& draws)
      : key(row_key(draws, 0)), threshold(draws.row_threshold), first_row(draws.first_row) {}
  DEVICE bool holds(int row) const {
    return threshold == EVERYTHING || high_word(draw(key, first_row + row)) < threshold;
  }
};

DEVICE f32 weight_of(const Rows& rows, int row) { return rows.weighted ? rows.weights[row] : 1.0f; }

// The target that an output predicts.
DEVICE f32 target_of(const Rows& rows, int output, int row) {
  return rows.targets[lesser(output, rows.n_targets - 1) * rows.stride + row];
}
