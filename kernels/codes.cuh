// A row's code in a factor of combinations. The twin is in backends/cpu/levels.py.
#include "backends/feature_structs.py"

DEVICE i32 code_of(const Codes& codes, int factor, int row) {
  if (factor < codes.n_categories) return codes.categories[factor * codes.stride + row];
  int feature = factor - codes.n_categories;
  return codes.coarse[feature * 256 + codes.numeric[feature * codes.stride + row]];
}
