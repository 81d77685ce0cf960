// One pass of the linear fits of a text's or a vector's terms. A thread owns a row in one fit.
#include "backends/feature_structs.py"

KERNEL(256) term_sums(Terms terms, Fits fits, i64* totals) {
  FOR_EACH(i, (i64)terms.n_rows * FITS) {
    i64 row = i / FITS, fit = i % FITS;
    i64 begin = terms.row_starts[row], end = terms.row_starts[row + 1];
    const signed char* values = (const signed char*)terms.values;
    i64 sum = 0;
    for (i64 at = begin; at < end; at++) {
      sum += (i64)values[at] * fits.weights[terms.places[at] * (i64)FITS + fit];
    }
    const f64* factors = fits.factors + terms.folds[row] * 3 * FITS + fit;
    f64 unweighted = factors[0] * terms.targets[row] + factors[FITS] * sum + factors[2 * FITS];
    i64 amount = (i32)(terms.row_weights[row] * unweighted);
    for (i64 at = begin; amount && at < end; at++) {
      int value = fits.squared ? values[at] * values[at] : values[at];
      add_atomically(totals + terms.places[at] * (i64)FITS + fit, value * amount);
    }
  }
}
