/* A model that gpuboost exported. It is C99 or C++, and needs only the standard library and libm.
   The functions allocate nothing and keep no state, so any number of threads may call them. */
#ifndef STEM_H
#define STEM_H

/* SIZES */

#ifdef __cplusplus
extern "C" {
#endif

extern const int stem_n_numbers, stem_n_strings, stem_n_outputs;

/* The names of the entries of `numbers`, `strings` and `out`. Each list ends with NULL. */
extern const char *const stem_number_names[];
extern const char *const stem_string_names[];
extern const char *const stem_output_names[];

/* Both functions take one row, and write stem_n_outputs values to `out`.

   A missing number is NaN, and a missing string NULL. Dates are seconds since 1970 in UTC, and
   times and durations are seconds. Strings are UTF-8, with a NUL character as the bytes C0 80. */

/* Write the sum of the trees, before the link. */
void stem_predict_raw(const double *numbers, const char *const *strings, double *out);

/* Write probabilities or values. Of two classes, only the second one's probability is written. */
void stem_predict(const double *numbers, const char *const *strings, double *out);

#ifdef __cplusplus
}
#endif

#endif
