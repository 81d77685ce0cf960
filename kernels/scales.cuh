// A tree's fixed-point scales and its bag, both read off the state. The twin of cpu/scales.py.
#include "arithmetic.cuh"
#include "codes.cuh"
#include "hashing.cuh"

DEVICE bool is_wide(const i64* state, bool may_widen) {
  i64 largest = (state[State::MAX_GRADIENT] >> 23) - 10;
  return may_widen && largest * state[State::EXPONENT_COUNT] > state[State::EXPONENT_SUM];
}

// Powers of two that bring every gradient, and every hessian, under 2**bits.
struct Scales {
  f64 g, h;
  DEVICE Scales(const i64* state, int bits)
      : g(power_of_two(bits + 126 - (state[State::MAX_GRADIENT] >> 23))),
        h(power_of_two(bits + 126 - (state[State::MAX_HESSIAN] >> 23))) {}
};

DEVICE u64 row_key(const i64* state, i64 seed, int output) {
  return draw(stream(seed, Purpose::ROUNDING, state[State::TREE]), output);
}

struct Bag {
  u64 key;
  i64 threshold;
  DEVICE Bag(const i64* state, i64 seed, i64 threshold)
      : key(row_key(state, seed, 0)), threshold(threshold) {}
  DEVICE bool holds(i64 row) const {
    return threshold == EVERYTHING || high_word(draw(key, row)) < threshold;
  }
};

// The node of a bucket: with subtraction, the smaller child of node `bucket`.
// `counts` holds one part's rows by node.
DEVICE int built_node(const i32* counts, int bucket, int level, bool subtracts) {
  if (level == 0 || !subtracts) return bucket;
  int other = bucket + (1 << (level - 1));
  return counts[other] < counts[bucket] ? other : bucket;
}
