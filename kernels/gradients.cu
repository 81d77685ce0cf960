// Negative gradients and hessians of every loss, at every segment's own predictions.
#include "reduce.cuh"
#include "scales.cuh"

struct Derivatives { f64 g, h; };

// For the losses in which an output depends on no other.
DEVICE Derivatives derivatives(int kind, f64 z, f64 y, f64 parameter) {
  if (kind == Gradient::SQUARED) return {y - z, 1.0};
  if (kind == Gradient::LOGISTIC) {
    f64 p = sigmoid(z);
    return {y - p, p * (1.0 - p)};
  }
  if (kind == Gradient::PINBALL) return {y > z ? parameter : y < z ? parameter - 1.0 : 0.0, 1.0};
  if (kind == Gradient::HUBER) {
    f64 weight = fabs(y - z) > parameter ? parameter / fabs(y - z) : 1.0;
    return {(y - z) * weight, weight};
  }
  if (kind == Gradient::TWEEDIE) {
    f64 observed = y * exact_exp((1.0 - parameter) * z),
        expected = exact_exp((2.0 - parameter) * z);
    return {observed - expected, (parameter - 1.0) * observed + (2.0 - parameter) * expected};
  }
  f64 sign = 2.0 * y - 1.0;
  if (kind == Gradient::EXPONENTIAL) {
    f64 loss = exact_exp(-0.5 * sign * z);
    return {0.5 * sign * loss, 0.25 * loss};
  }
  f64 right = sigmoid(sign * z), wrong = sigmoid(-sign * z);
  return {4.0 * sign * wrong * wrong * right, 4.0 * wrong * wrong * right * right};
}

DEVICE Derivatives gaussian(int output, f64 mean, f64 log_deviation, f64 y) {
  f64 precision = exact_exp(-2.0 * greater(log_deviation, -10.0)), residual = y - mean;
  if (output == 0) return {residual * precision, precision};
  return {residual * residual * precision - (log_deviation > -10.0 ? 1.0 : 0.0), 2.0};
}

// A layer of the grid owns a segment, and a thread every output of its rows.
// source, g, h: (n_outputs, n_slots); source may be g itself. targets: (n_targets, stride).
// weights: (stride,) or null.
KERNEL(256) gradients(i32 kind, const Segment* segments, i32 n_outputs, i64 n_slots,
                      const f32* source, const f32* targets, i32 n_targets, i64 stride,
                      const f32* weights, const f64* parameters, f32* g, f32* h, i64* state) {
  Segment segment = segments[blockIdx.y];
  i64 top_g = 0, top_h = 0, exponents = 0, count = 0, invalid = 0;
  FOR_EACH(row, segment.length) {
    i64 slot = segment.start + row;
    f64 first = source[slot], top = first, total = 0.0, g_size = 0.0, h_size = 0.0;
    if (kind == Gradient::SOFTMAX) {
      for (int k = 1; k < n_outputs; k++) top = greater(top, (f64)source[k * n_slots + slot]);
      for (int k = 0; k < n_outputs; k++) total += exact_exp(source[k * n_slots + slot] - top);
    }
    f64 weight = weights ? weights[row] : 1.0;
    for (int k = 0; k < n_outputs; k++) {
      i64 at = k * n_slots + slot;
      f64 z = k ? source[at] : first, y = targets[lesser(k, n_targets - 1) * stride + row];
      Derivatives d;
      if (kind == Gradient::GIVEN) {
        d = {g[at], h[at]};
      } else {
        if (kind == Gradient::SOFTMAX) {
          f64 p = exact_exp(z - top) / total;
          d = {(y == k ? 1.0 : 0.0) - p, p * (1.0 - p)};
        } else if (kind == Gradient::GAUSSIAN) {
          d = gaussian(k, first, source[n_slots + slot], y);
        } else {
          d = derivatives(kind, z, y, parameters[k]);
        }
        d = {narrow(d.g), narrow(d.h)};
      }
      bool valid = fabs(d.g) < infinity() && d.h >= 0.0 && d.h < infinity();
      f32 gradient = narrow(valid ? narrow(d.g) * weight : 0.0);
      f32 hessian = narrow(valid ? narrow(d.h) * weight : 0.0);
      g[at] = gradient;
      h[at] = hessian;
      g_size += fabs((f64)gradient);
      h_size += hessian;
      invalid += !valid;
    }
    i64 bits = __float_as_int((f32)g_size);
    top_g = greater(top_g, bits);
    top_h = greater(top_h, (i64)__float_as_int((f32)h_size));
    exponents += bits >> 23;
    count += bits > 0;
  }
  top_g = reduce_block(Largest{top_g}).value;
  top_h = reduce_block(Largest{top_h}).value;
  if (threadIdx.x == 0) {
    atomicMax((u64*)state + State::MAX_GRADIENT, (u64)top_g);
    atomicMax((u64*)state + State::MAX_HESSIAN, (u64)top_h);
  }
  add_block_sum(state + State::EXPONENT_SUM, exponents);
  add_block_sum(state + State::EXPONENT_COUNT, count);
  add_block_sum(state + State::INVALID, invalid);
}
