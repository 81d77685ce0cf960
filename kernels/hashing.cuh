// Random draws as hashes of their coordinates. The twin of runtime/hashing.py.
#include "runtime/hashing.py"

DEVICE u64 draw(u64 key, i64 counter) {
  u64 z = key + ((u64)counter + 1) * 0x9E3779B97F4A7C15ULL;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
  return z ^ (z >> 31);
}

DEVICE u64 stream(i64 seed, int purpose, i64 tree) {
  return draw(draw(draw(0, seed), purpose), tree);
}

DEVICE i64 high_word(u64 bits) { return bits >> 32; }

DEVICE f64 normal(u64 bits) {
  i64 total = 0;
  for (int shift = 0; shift < 64; shift += 16) total += (bits >> shift) & 0xFFFF;
  return (total - 131070) * (1.7320508075688772 / 65536.0);
}
