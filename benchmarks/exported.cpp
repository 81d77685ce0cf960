// Times an exported model on rows.txt, which has a cell a line: a row's numbers, then its strings.
// With CATBOOST the model is CatBoost's C++, and gets its row as the vectors that it takes.
// Prints the least seconds a row of some passes, and the sum of the predictions.
// With an argument, it only predicts the first row.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

#ifdef CATBOOST
using Number = float;
double ApplyCatboostModel(const std::vector<float>&, const std::vector<std::string>&);
#else
using Number = double;
#include "ours.h"
#endif

struct Row {
  std::vector<Number> numbers;
  std::vector<std::string> strings;
  std::vector<const char*> pointers;
};

static double predict(const Row& row) {
#ifdef CATBOOST
  return ApplyCatboostModel(row.numbers, row.strings);
#else
  double out[OURS_N_OUTPUTS];
  ours_predict_raw(row.numbers.data(), row.pointers.data(), out);
  return out[0];
#endif
}

int main(int n_arguments, char**) {
  std::ifstream file("rows.txt");
  std::vector<Row> rows(n_arguments > 1 ? 1 : N_ROWS);
  for (Row& row : rows) {
    std::string cell;
    for (int i = 0; i < N_NUMBERS && getline(file, cell); i++) {
      row.numbers.push_back(std::stod(cell));
    }
    for (int i = 0; i < N_STRINGS && getline(file, cell); i++) row.strings.push_back(cell);
    for (const std::string& text : row.strings) row.pointers.push_back(text.c_str());
  }
  double least = 1e9, sum = 0;
  for (int pass = 0; pass < (n_arguments > 1 ? 1 : 5); pass++) {
    auto began = std::chrono::steady_clock::now();
    sum = 0;
    for (const Row& row : rows) sum += predict(row);
    std::chrono::duration<double> taken = std::chrono::steady_clock::now() - began;
    least = std::min(least, taken.count() / rows.size());
  }
  std::printf("%g %.17g\n", least, sum);
}
