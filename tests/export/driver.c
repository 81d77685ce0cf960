/* Predicts with the model in m.h. It reads rows until the input ends: each is its numbers, and then
   for each string an int32 length, or -1 for NULL, and the bytes. It writes the three lists of
   names, and then each row's raw and linked outputs. Every buffer has its exact size, so that the
   sanitizer sees any access beyond it. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "m.h"

static void write_names(const char *const *names, int count) {
  for (int i = 0; i < count; i++) fwrite(names[i], 1, strlen(names[i]) + 1, stdout);
  if (names[count]) abort();
  putchar(0xFF);
}

static void *read_bytes(size_t size, size_t spare) {
  void *bytes = calloc(size + spare, 1);
  if (fread(bytes, 1, size, stdin) != size) abort();
  return bytes;
}

int main(void) {
  write_names(m_number_names, m_n_numbers);
  write_names(m_string_names, m_n_strings);
  write_names(m_output_names, m_n_outputs);
  while (getchar() != EOF) { /* a byte begins each row */
    double *numbers = (double *)read_bytes(sizeof(double) * M_N_NUMBERS, 0), out[M_N_OUTPUTS];
    char **strings = (char **)calloc(M_N_STRINGS, sizeof(char *));
    for (int i = 0; i < M_N_STRINGS; i++) {
      int32_t *length = (int32_t *)read_bytes(4, 0);
      if (*length >= 0) strings[i] = (char *)read_bytes((size_t)*length, 1);
      free(length);
    }
    m_predict_raw(numbers, (const char *const *)strings, out);
    fwrite(out, sizeof out, 1, stdout);
    m_predict(numbers, (const char *const *)strings, out);
    fwrite(out, sizeof out, 1, stdout);
    for (int i = 0; i < M_N_STRINGS; i++) free(strings[i]);
    free(strings);
    free(numbers);
  }
  return 0;
}
