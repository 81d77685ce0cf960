// Gradients and hessians as packed 16-bit integers, rounded at random so that sums are unbiased.
#include "reduce.cuh"
#include "scales.cuh"

DEVICE i32 round_randomly(f64 value, u64 bits, f64 largest) {
  return (i32)greater(-largest, lesser(largest, floor(value + (bits & 0xFFFF) * (1.0 / 65536.0))));
}

// A layer of the grid owns a prefix, and a thread its rows' planes.
// g, h: (n_outputs, n_slots); packed: (planes, n_packed).
KERNEL(256) quantize(const Segment* segments, i64 seed, i64 threshold, i32 may_widen,
                     i32 n_outputs, i32 n_searched, i32 is_signed, const f32* g, const f32* h,
                     i64 n_slots, i32* packed, i64 n_packed, i64* state) {
  Segment segment = segments[blockIdx.y];
  bool wide = is_wide(state, may_widen);
  int shift = wide ? 15 : 0;
  Scales scales(state, 15 + shift);
  Bag bag(state, seed, threshold);
  f64 largest = (1 << (15 + shift)) - 1.0;
  u64 sketch = stream(seed, Purpose::SKETCH, state[State::TREE]);
  i64 squares = 0, total = 0;
  for (int plane = 0; plane < n_searched; plane++) {
    u64 key = row_key(state, seed, plane);
    FOR_EACH(row, segment.length) {
      i64 slot = segment.start + row;
      f64 gradient = 0.0, hessian = 0.0;
      // Each run of n_searched outputs is dealt to the planes from a hashed start.
      for (int first = 0, end = bag.holds(row) ? n_outputs : 0; first < end; first += n_searched) {
        int k = first ? first + (plane + high_word(draw(sketch, first))) % n_searched : plane;
        if (k >= n_outputs) continue;
        gradient += (is_signed && draw(sketch, k) & 1 ? -1.0 : 1.0) * g[k * n_slots + slot];
        hessian += h[k * n_slots + slot];
      }
      u64 bits = draw(key, row);
      i32 g_fixed = round_randomly(gradient * scales.g, bits, largest);
      i32 h_fixed = round_randomly(hessian * scales.h, bits >> 16, largest);
      if (wide) packed[plane * n_packed + slot] = (g_fixed & 0x7FFF) << 16 | (h_fixed & 0x7FFF);
      g_fixed >>= shift;
      h_fixed >>= shift;
      packed[(plane + n_searched * wide) * n_packed + slot] = (u32)g_fixed << 16 | h_fixed;
      squares += g_fixed * g_fixed;
      total += h_fixed;
    }
  }
  add_block_sum(state + State::SQUARE_SUM, squares);
  add_block_sum(state + State::HESSIAN_SUM, total);
}
