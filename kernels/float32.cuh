// Float32 arithmetic for the work of a row. The twin of runtime/float32.py, which gives the rules.

struct Derivatives { f32 g, h; };  // the negative gradient, and the hessian

DEVICE f32 clamp32(f32 x, f32 reach) {
  x = x > reach ? reach : x;
  return x < -reach ? -reach : x;
}

// Clear of overflow and of denormals.
DEVICE f32 narrow32(f32 x) { return fabsf(x) < 1e-30f ? 0.0f : clamp32(x, 1e30f); }

DEVICE f32 exp32(f32 x) {
  x = clamp32(x, 80.0f);
  f32 whole = floorf(x * 1.44269504f + 0.5f);
  f32 r = x - whole * 0.693359375f + whole * 2.12194440e-4f;
  f32 series = 1.0f / 5040.0f;
  series = series * r + 1.0f / 720.0f;
  series = series * r + 1.0f / 120.0f;
  series = series * r + 1.0f / 24.0f;
  series = series * r + 1.0f / 6.0f;
  series = series * r + 0.5f;
  series = series * r + 1.0f;
  series = series * r + 1.0f;
  return series * __int_as_float(((i32)whole + 127) << 23);
}

// Neither probability is taken from 1, so both keep their digits.
struct Sides { f32 yes, no; };

DEVICE Sides both_sides(f32 log_odds) {
  f32 odds = exp32(-fabsf(log_odds));
  f32 likelier = 1.0f / (1.0f + odds), rarer = odds * likelier;
  return log_odds < 0.0f ? Sides{rarer, likelier} : Sides{likelier, rarer};
}

// x * 2**exponent, rounded towards 0. By shifts, since converting to 64 bits is as slow as float64.
DEVICE i64 fixed(f32 x, int exponent) {
  i32 bits = __float_as_int(x), biased = bits >> 23 & 255, shift = biased - 150 + exponent;
  u32 digits = biased ? (bits & 0x7FFFFF) | 0x800000 : 0;
  i64 size = (u64)(digits >> lesser(greater(-shift, 0), 31)) << greater(digits ? shift : 0, 0);
  return bits < 0 ? -size : size;
}

// log((1 + s) / (1 - s)), for an s of size up to 1/3.
DEVICE f32 log_ratio32(f32 s) {
  f32 series = 0.0f;
#pragma unroll
  for (int odd = 15; odd > 0; odd -= 2) series = series * (s * s) + 1.0f / odd;
  return 2.0f * s * series;
}

// The logarithm of a positive, normal number.
DEVICE f32 log32(f32 x) {
  i32 whole = (__float_as_int(x) - 0x3F3504F3) >> 23;  // those are the bits of sqrt(1/2)
  f32 factor = __int_as_float(__float_as_int(x) - whole * (1 << 23));
  return log_ratio32((factor - 1.0f) / (factor + 1.0f)) + whole * 0.693147181f;
}

// log(1 + x), with all its digits for a small positive x.
DEVICE f32 log1p32(f32 x) { return x <= 1.0f ? log_ratio32(x / (2.0f + x)) : log32(1.0f + x); }

// log(1 + exp(x))
DEVICE f32 softplus32(f32 x) {
  f32 odds = exp32(-fabsf(x));
  return log_ratio32(odds / (2.0f + odds)) + greater(x, 0.0f);
}

// exp(x) - 1 - x, with all its digits for a small x.
DEVICE f32 exp_bend32(f32 x) {
  if (fabsf(x) > 1.0f) return exp32(x) - 1.0f - x;
  f32 series = 1.0f;
#pragma unroll
  for (int n = 11; n > 2; n--) series = series * x * (1.0f / n) + 1.0f;
  return narrow32(0.5f * x * x * series);
}
