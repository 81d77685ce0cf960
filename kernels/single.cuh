// Float32 arithmetic for the work of a row. The twin of runtime/single.py, which gives the rules.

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
