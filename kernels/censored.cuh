// The likelihood of a value that is known to lie between two bounds. The twin of cpu/censored.py.
#include "backends/structs.py"
#include "float32.cuh"

constexpr f32 ROOT_TWO_PI = 2.50662827f;
constexpr f32 LOG_ROOT_TWO_PI = 0.918938533f;
constexpr f32 EXTREME_MEDIAN = -0.36651292f;  // log(log(2))

// The normal tail beyond x >= 0 over the density there, to 7 digits.
DEVICE f32 mills(f32 x) {
  f32 t = 4.0f / (4.0f + x), u = t + t - 1.0f;
  f32 series = 4.254339e-06f * u + 9.993782e-05f;
  series = series * u + 7.0662645e-05f;
  series = series * u - 0.0009829619f;
  series = series * u - 0.0021695658f;
  series = series * u + 0.004709808f;
  series = series * u + 0.03784413f;
  series = series * u + 0.11688768f;
  series = series * u + 0.24260284f;
  series = series * u + 0.3809426f;
  series = series * u + 0.47330475f;
  return series * t;
}

// For bounds whose middle is not below 0.
DEVICE Derivatives normal_derivatives(f32 low, f32 high) {
  f32 middle = 0.5f * (low + high), width = high - low;
  if (width * greater(middle, 1.0f) < 0.25f) {  // the tails would cancel
    f32 curvature = 1.0f - width * width / 12.0f;
    return {middle * curvature, curvature};
  }
  if (low > 20.0f) return {low + 1.0f / low, 1.0f};
  low = greater(low, -12.0f);
  high = lesser(high, 40.0f);
  f32 fall = exp32(-0.5f * (high - low) * (high + low));  // of the density, from low to high
  f32 tail = mills(fabsf(low));
  if (low < 0.0f) tail = ROOT_TWO_PI * exp32(0.5f * low * low) - tail;
  f32 mass = tail - fall * mills(greater(high, 0.0f));
  f32 pull = (1.0f - fall) / mass;
  return {pull, lesser(greater(pull * pull - (low - high * fall) / mass, 0.0f), 1.0f)};
}

DEVICE Derivatives extreme_derivatives(f32 low, f32 high) {
  f32 before = exp32(lesser(low + EXTREME_MEDIAN, 8.0f));  // the hazard up to low
  f32 within = narrow32(exp32(lesser(high + EXTREME_MEDIAN, 8.0f)) - before), push, rest;
  if (within < 0.3f) {
    f32 square = within * within, bend = square * (1.0f / 12.0f - square / 720.0f);
    push = 1.0f - 0.5f * within + bend;
    rest = 0.5f * within + bend;
  } else {
    push = within / (exp32(within) - 1.0f);
    rest = push + within - 1.0f;
  }
  return {before - push, before + push * rest};
}

// The negative gradient and the hessian. `low` and `high` are the bounds minus the prediction.
DEVICE Derivatives censored_derivatives(int distribution, f32 low, f32 high) {
  if (distribution == Distribution::LOGISTIC) {
    Sides at_low = both_sides(low), at_high = both_sides(high);
    return {at_low.yes - at_high.no, at_low.yes * at_low.no + at_high.yes * at_high.no};
  }
  if (distribution == Distribution::EXTREME) return extreme_derivatives(low, high);
  bool mirrored = low + high < 0.0f;
  Derivatives d = normal_derivatives(mirrored ? -high : low, mirrored ? -low : high);
  return {mirrored ? -d.g : d.g, d.h};
}

// log(1 - exp(-x)), or 0 for the width 0 of an exact value.
DEVICE f32 log_of_rest(f32 x) {
  if (x == 0.0f) return 0.0f;
  return x < 1.0f ? log32(x - exp_bend32(-x)) : log32(1.0f - exp32(-x));
}

// For bounds whose middle is not below 0.
DEVICE f32 normal_loss(f32 low, f32 high, f32 width) {
  f32 middle = 0.5f * (low + high);
  if (width * greater(middle, 1.0f) < 0.25f) {  // the tails would cancel
    f32 at_middle = 0.5f * middle * middle + LOG_ROOT_TWO_PI, tilt = width * middle;
    return at_middle - (width ? log32(width) + (tilt * tilt - width * width) / 24.0f : 0.0f);
  }
  f32 at_low = 0.5f * low * low + LOG_ROOT_TWO_PI;
  if (low >= 0.0f) {
    f32 mass = mills(low) - narrow32(exp32(-width * middle) * mills(high));
    return at_low - log32(mass);
  }
  f32 at_high = 0.5f * high * high + LOG_ROOT_TWO_PI;
  return -log32(1.0f - exp32(-at_low) * mills(-low) - exp32(-at_high) * mills(high));
}

// The negative logarithm of the likelihood.
DEVICE f32 censored_loss(int distribution, f32 lower, f32 upper, f32 predicted) {
  f32 low = lower - predicted, high = upper - predicted, width = upper - lower;
  if (distribution == Distribution::LOGISTIC) {
    return softplus32(low) + softplus32(-high) - log_of_rest(width);
  }
  if (distribution == Distribution::EXTREME) {
    f32 log_within = high + EXTREME_MEDIAN + log_of_rest(width);
    if (width && log_within > -16.0f) log_within = log_of_rest(exp32(log_within));
    return exp32(low + EXTREME_MEDIAN) - log_within;
  }
  bool mirrored = low + high < 0.0f;
  return normal_loss(mirrored ? -high : low, mirrored ? -low : high, width);
}
