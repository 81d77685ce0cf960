// Gradients and hessians as packed 16-bit integers, rounded at random so that sums are unbiased.
#include "reduce.cuh"
#include "scales.cuh"

DEVICE i32 round_randomly(f32 value, int exponent, u64 bits, i64 largest) {
  i64 rounded = (fixed(value, exponent + 16) + (i64)(bits & 0xFFFF)) >> 16;
  return greater(-largest, lesser(largest, rounded));
}

// The same for 15 bits, where a float32 product is exact and fits 32 bits.
struct NarrowRounding {
  f32 first, second;  // the factor, in two halves that cannot overflow
  DEVICE NarrowRounding(int exponent)
      : first(__int_as_float(((exponent + 16) / 2 + 127) << 23)),
        second(__int_as_float((exponent + 16 - (exponent + 16) / 2 + 127) << 23)) {}
  DEVICE i32 operator()(f32 value, u32 bits) const {
    constexpr f32 LARGEST = ((1 << GRADIENT_BITS) - 1) << 16;
    return ((i32)clamp32(value * first * second, LARGEST) + (i32)(bits & 0xFFFF)) >> 16;
  }
};

// A layer of the grid owns a prefix, and a thread its rows' channels. With one output and one
// channel it takes four rows at a time, and one draw serves a row's bag and its rounding.
KERNEL(256) quantize(Models models, Gradients gradients, FixedPointGradients quantized,
                     Draws draws) {
  SupportingModel model = models.table[blockIdx.y];
  bool has_30_bits = needs_30_bits(quantized);
  int n_searched = quantized.n_searched, shift = has_30_bits ? GRADIENT_BITS : 0;
  Exponents exponents(quantized.summary, GRADIENT_BITS + shift);
  i64 largest = (1 << (GRADIENT_BITS + shift)) - 1;
  i64 squares = 0, total = 0;
  Bag bag(draws);
  u64 sketch = stream(draws.seed, Purpose::SKETCH, *draws.tree);
  i32 n_quads = models.n_outputs == 1 && !has_30_bits ? model.length / 4 : 0;
  NarrowRounding round_g(exponents.g), round_h(exponents.h);
#pragma unroll 1
  FOR_ROWS(quad, n_quads) {
    Quad<f32> g = quad_at(gradients.g + model.start, quad);
    Quad<f32> h = quad_at(gradients.h + model.start, quad);
    Quad<i32> values;
    i32 hessians = 0;
    u32 quad_squares = 0;  // each is under 2**30
#pragma unroll
    for (int j = 0; j < 4; j++) {
      u64 bits = draw(bag.key, (i64)(draws.first_row + 4 * quad) + j);
      bool is_in_bag = high_word(bits) < bag.threshold;
      i32 g_fixed = is_in_bag ? round_g(g.at[j], bits) : 0;
      i32 h_fixed = is_in_bag ? round_h(h.at[j], (u32)bits >> 16) : 0;
      values.at[j] = (u32)g_fixed << 16 | h_fixed;
      quad_squares += g_fixed * g_fixed;
      hessians += h_fixed;
    }
    quad_at(quantized.values + model.start, quad) = values;
    squares += quad_squares;
    total += hessians;
  }
  for (int channel = 0; channel < n_searched; channel++) {
    u64 key = row_key(draws, channel);
    i32* lower = quantized.values + channel * quantized.n_positions + model.start;
    i32* leading = has_30_bits ? lower + n_searched * quantized.n_positions : lower;
    FOR_ROWS(i, model.length - 4 * n_quads) {
      i32 row = 4 * n_quads + i;
      f32 g = 0.0f, h = 0.0f;
      int n_outputs = bag.holds(row) ? models.n_outputs : 0;
      // Each block of n_searched outputs is dealt to the channels from a hashed start.
      for (int first = 0; first < n_outputs; first += n_searched) {
        u32 turn = first ? (u32)high_word(draw(sketch, first)) % n_searched : 0;
        int k = first ? first + (channel + turn) % n_searched : channel;
        if (k >= n_outputs) continue;
        i64 at = k * models.n_positions + model.start + row;
        g += quantized.signed_sketch && draw(sketch, k) & 1 ? -gradients.g[at] : gradients.g[at];
        h += gradients.h[at];
      }
      u64 bits = draw(key, draws.first_row + row);
      i32 g_fixed = round_randomly(g, exponents.g, bits, largest);
      i32 h_fixed = round_randomly(h, exponents.h, bits >> 16, largest);
      if (has_30_bits) lower[row] = (g_fixed & 0x7FFF) << 16 | (h_fixed & 0x7FFF);
      g_fixed >>= shift;
      h_fixed >>= shift;
      leading[row] = (u32)g_fixed << 16 | h_fixed;
      squares += g_fixed * g_fixed;
      total += h_fixed;
    }
  }
  add_block_sum(quantized.summary + Summary::SQUARE_SUM, squares);
  add_block_sum(quantized.summary + Summary::HESSIAN_SUM, total);
}
