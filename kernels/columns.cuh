// A column of bins, whichever array holds it.
#include "backends/structs.py"

DEVICE u8* column(const Bins& bins, int number) {
  if (number < bins.n_numeric) return bins.numeric + number * bins.stride;
  return bins.derived + (number - bins.n_numeric) * bins.stride;
}

// A row's bin in any feature. `column_of` is that of a permutation.
DEVICE int bin_of(const Bins& bins, const i32* column_of, int feature, int row) {
  if (feature < bins.n_features) return column(bins, column_of[feature])[row];
  int sparse = feature - bins.n_features;
  i64 end = bins.row_starts[row + 1];
  i64 at = lower_bound(bins.entry_features, bins.row_starts[row], end, sparse);
  return at < end && bins.entry_features[at] == sparse ? bins.entry_bins[at]
                                                       : bins.zero_bins[sparse];
}
