// A column of bins, whichever array holds it.
#include "backends/structs.py"

DEVICE u8* column(const Bins& bins, int number) {
  if (number < bins.n_numeric) return bins.numeric + number * bins.stride;
  return bins.derived + (number - bins.n_numeric) * bins.stride;
}
