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
    // A negative parameter is no quantile, but a bound on the residual itself.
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

  DEVICE void prepare(const f32* z, int n_outputs, i64 n_positions) {
    top = z[0];
    for (int k = 1; k < n_outputs; k++) top = greater(top, z[k * n_positions]);
    f32 below = 0.0f, tied = -1.0f;
    for (int k = 0; k < n_outputs; k++) {
      if (z[k * n_positions] < top) below += exp32(z[k * n_positions] - top);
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

// What a thread has seen of its rows' sums of |gradient|, and of hessians. See `Summary`.
struct Sizes {
  i32 top_g = 0, top_h = 0, exponents = 0, count = 0;
  DEVICE void take(f32 g_size, f32 h_size) {
    i32 bits = __float_as_int(g_size);
    top_g = greater(top_g, bits);
    top_h = greater(top_h, __float_as_int(h_size));
    exponents += bits >> 23;
    count += bits > 0;
  }
};

DEVICE Derivatives weighted(Derivatives d, bool has_weight, f32 weight) {
  d = {narrow32(d.g), narrow32(d.h)};
  return has_weight ? Derivatives{narrow32(d.g * weight), narrow32(d.h * weight)} : d;
}

// For one output, of a loss without a parameter. The arrays start at the model's first position.
DEVICE void take_quads(int kind, const Rows& rows, i32 n_quads, const f32* raw, f32* all_g,
                       f32* all_h, Sizes& sizes) {
#pragma unroll 1
  FOR_ROWS(quad, n_quads) {
    Quad<f32> z = quad_at(raw, quad), y = quad_at(rows.targets, quad), weights = {}, g, h;
    if (rows.weighted) weights = quad_at(rows.weights, quad);
#pragma unroll
    for (int j = 0; j < 4; j++) {
      Derivatives d = derivatives(kind, z.at[j], y.at[j], 0.0f);
      d = weighted(d, rows.weighted, weights.at[j]);
      g.at[j] = d.g;
      h.at[j] = d.h;
      sizes.take(fabsf(d.g), d.h);
    }
    quad_at(all_g, quad) = g;
    quad_at(all_h, quad) = h;
  }
}

// A layer of the grid owns a supporting model, and a thread every output of its rows: four rows at
// a time for the commonest losses, and one for the others and for the last few rows.
// When `refining` a tree's leaves, the predictions are those that `advance` left in `out.g`.
RESIDENT_KERNEL(256, 4) gradients(Objective objective, Rows rows, Models models, Gradients out,
                                  Draws draws, i32 refining) {
  SupportingModel model = models.table[blockIdx.y];
  const f32* source = refining ? out.g : models.raw;
  int kind = objective.kind;
  Sizes sizes;
  i32 invalid = 0;
  bool is_common = kind == Gradient::SQUARED || kind == Gradient::LOGISTIC;
  i32 n_quads = is_common && models.n_outputs == 1 && !rows.has_missing_targets ?
      model.length / 4 : 0;
  const f32* raw = source + model.start;
  f32 *all_g = out.g + model.start, *all_h = out.h + model.start;
  if (kind == Gradient::SQUARED) {  // a loop is compiled for each
    take_quads(Gradient::SQUARED, rows, n_quads, raw, all_g, all_h, sizes);
  } else {
    take_quads(Gradient::LOGISTIC, rows, n_quads, raw, all_g, all_h, sizes);
  }
  FOR_ROWS(i, model.length - 4 * n_quads) {
    i32 row = 4 * n_quads + i;
    i64 position = model.start + row;
    f32 first = source[position], weight = weight_of(rows, row), g_size = 0.0f, h_size = 0.0f;
    Softmax softmax = {};
    if (kind == Gradient::SOFTMAX) {
      softmax.prepare(source + position, models.n_outputs, models.n_positions);
    }
    for (int k = 0; k < models.n_outputs; k++) {
      i64 at = k * models.n_positions + position;
      f32 z = k ? source[at] : first, y = target_of(rows, k, row);
      Derivatives d;
      if (y != y) {  // a missing target
        d = {0.0f, 0.0f};
      } else if (kind == Gradient::GIVEN) {
        d = {out.g[at], out.h[at]};
        bool valid = fabsf(d.g) <= 3.4e38f && d.h > -1e-30f && d.h <= 3.4e38f;
        if (!valid) d = {0.0f, 0.0f};
        invalid += !valid;
      } else if (kind == Gradient::SOFTMAX) {
        d = softmax.at(z, y == k);
      } else if (kind == Gradient::GAUSSIAN) {
        d = gaussian(k, first, source[models.n_positions + position], y);
      } else if (kind == Gradient::CENSORED) {
        d = censored_derivatives((int)objective.parameters[0], y - z, target_of(rows, 1, row) - z);
      } else {
        d = derivatives(kind, z, y, objective.parameters[k]);
      }
      d = weighted(d, rows.weighted, weight);
      out.g[at] = d.g;
      out.h[at] = d.h;
      g_size += fabsf(d.g);
      h_size += d.h;
    }
    sizes.take(g_size, h_size);
  }
  i32 top_g = reduce_block(Largest{sizes.top_g}).value;
  i32 top_h = reduce_block(Largest{sizes.top_h}).value;
  if (threadIdx.x == 0) {
    atomicMax((u64*)out.summary + Summary::MAX_GRADIENT, (u64)top_g);
    atomicMax((u64*)out.summary + Summary::MAX_HESSIAN, (u64)top_h);
    if (!refining && blockIdx.x == 0 && blockIdx.y == 0) ++*draws.tree;
  }
  add_block_sum(out.summary + Summary::EXPONENT_SUM, sizes.exponents);
  add_block_sum(out.summary + Summary::EXPONENT_COUNT, sizes.count);
  if (kind == Gradient::GIVEN) add_block_sum(out.summary + Summary::INVALID, invalid);
}
