// Negative gradients and hessians of every loss, at every supporting model's own predictions.
#include "censored.cuh"
#include "reduce.cuh"
#include "scales.cuh"

// For the losses in which an output depends on no other.
DEVICE Derivatives derivatives(int kind, f32 z, f32 y, f32 parameter) {
  if (kind == Gradient::SQUARED) return {y - z, 1.0f};
  if (kind == Gradient::LOGISTIC) {
    Sides p = both_sides(z);
    return {y * p.no - (1.0f - y) * p.yes, p.yes * p.no};
  }
  if (kind == Gradient::PINBALL) {
    // In place of a level: a bound on the residual itself.
    if (parameter < 0.0f) return {clamp32(y - z, -parameter), 1.0f};
    if (y == z) return {0.0f, 1.0f};
    return {y > z ? parameter : parameter - 1.0f, 1.0f};
  }
  if (kind == Gradient::HUBER) {
    f32 distance = fabsf(y - z);
    return {clamp32(y - z, parameter), distance > parameter ? parameter / distance : 1.0f};
  }
  if (kind == Gradient::TWEEDIE) {
    f32 observed = narrow32(y * exp32((1.0f - parameter) * z));
    f32 expected = narrow32(exp32((2.0f - parameter) * z));
    return {observed - expected, (parameter - 1.0f) * observed + (2.0f - parameter) * expected};
  }
  f32 sign = 2.0f * y - 1.0f;
  if (kind == Gradient::EXPONENTIAL) {
    f32 loss = exp32(-0.5f * sign * z);
    return {0.5f * sign * loss, 0.25f * loss};
  }
  Sides right = both_sides(sign * z);
  f32 pull = 4.0f * right.no * right.no * right.yes;
  return {sign * pull, pull * right.yes};
}

DEVICE Derivatives gaussian(int output, f32 mean, f32 log_deviation, f32 y) {
  f32 precision = exp32(-2.0f * greater(log_deviation, -10.0f));
  f32 pull = narrow32((y - mean) * precision);
  if (output == 0) return {pull, precision};
  return {pull * (y - mean) - (log_deviation > -10.0f ? 1.0f : 0.0f), 2.0f};
}

// The likeliest class's complement is summed from the others, so that it keeps its digits.
struct Softmax {
  f32 top, others, inverse;

  DEVICE void prepare(const f32* z, int n_outputs, i64 n_slots) {
    top = z[0];
    for (int k = 1; k < n_outputs; k++) top = greater(top, z[k * n_slots]);
    f32 below = 0.0f, tied = -1.0f;
    for (int k = 0; k < n_outputs; k++) {
      if (z[k * n_slots] < top) below += exp32(z[k * n_slots] - top);
      else tied += 1.0f;
    }
    others = below + tied;
    inverse = 1.0f / (others + 1.0f);
  }

  DEVICE Derivatives at(f32 z, bool is_label) const {
    f32 p = exp32(z - top) * inverse, rest = z < top ? 1.0f - p : others * inverse;
    return {is_label ? rest : -p, p * rest};
  }
};

// A layer of the grid owns a supporting model, and a thread every output of its rows.
// When `refining` a tree's leaves, the predictions are those that `advance` left in `out.g`.
KERNEL(256) gradients(Objective objective, Rows rows, Models models, Gradients out, Draws draws,
                      i32 refining) {
  SupportingModel model = models.table[blockIdx.y];
  const f32* source = refining ? out.g : models.raw;
  int kind = objective.kind;
  i32 top_g = 0, top_h = 0;
  i64 exponents = 0, count = 0, invalid = 0;
  FOR_ROWS(row, model.length) {
    i64 slot = model.start + row;
    f32 first = source[slot], weight = weight_of(rows, row), g_size = 0.0f, h_size = 0.0f;
    Softmax softmax = {};
    if (kind == Gradient::SOFTMAX) softmax.prepare(source + slot, models.n_outputs, models.n_slots);
    for (int k = 0; k < models.n_outputs; k++) {
      i64 at = k * models.n_slots + slot;
      f32 z = k ? source[at] : first, y = target_of(rows, k, row);
      Derivatives d;
      if (y != y) {  // a gap
        d = {0.0f, 0.0f};
      } else if (kind == Gradient::GIVEN) {
        d = {out.g[at], out.h[at]};
        bool valid = fabsf(d.g) <= 3.4e38f && d.h > -1e-30f && d.h <= 3.4e38f;
        if (!valid) d = {0.0f, 0.0f};
        invalid += !valid;
      } else if (kind == Gradient::SOFTMAX) {
        d = softmax.at(z, y == k);
      } else if (kind == Gradient::GAUSSIAN) {
        d = gaussian(k, first, source[models.n_slots + slot], y);
      } else if (kind == Gradient::CENSORED) {
        d = censored_derivatives((int)objective.parameters[0], y - z, target_of(rows, 1, row) - z);
      } else {
        d = derivatives(kind, z, y, objective.parameters[k]);
      }
      f32 g = narrow32(narrow32(d.g) * weight), h = narrow32(narrow32(d.h) * weight);
      out.g[at] = g;
      out.h[at] = h;
      g_size += fabsf(g);
      h_size += h;
    }
    i32 bits = __float_as_int(g_size);
    top_g = greater(top_g, bits);
    top_h = greater(top_h, __float_as_int(h_size));
    exponents += bits >> 23;
    count += bits > 0;
  }
  top_g = reduce_block(Largest{top_g}).value;
  top_h = reduce_block(Largest{top_h}).value;
  if (threadIdx.x == 0) {
    atomicMax((u64*)out.summary + Summary::MAX_GRADIENT, (u64)top_g);
    atomicMax((u64*)out.summary + Summary::MAX_HESSIAN, (u64)top_h);
    if (!refining && blockIdx.x == 0 && blockIdx.y == 0) ++*draws.tree;
  }
  add_block_sum(out.summary + Summary::EXPONENT_SUM, exponents);
  add_block_sum(out.summary + Summary::EXPONENT_COUNT, count);
  add_block_sum(out.summary + Summary::INVALID, invalid);
}
