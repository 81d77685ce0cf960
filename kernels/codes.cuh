// The numbers of backends/codes.py, and the columns of the workspace's small tables.
#include "types.cuh"

namespace Gradient {
enum { GIVEN, SQUARED, LOGISTIC, SOFTMAX, PINBALL, HUBER, TWEEDIE, GAUSSIAN, EXPONENTIAL, SAVAGE };
}
namespace Measure {
enum {
  SQUARED, ABSOLUTE, PINBALL, HUBER, DEVIANCE, GAUSSIAN, LOGISTIC, SOFTMAX, EXPONENTIAL, SAVAGE,
  CORRECT, PREDICTED, HITS, AUC, NDCG
};
}
namespace Cells {
enum { ORDINAL, WITH_MISSING, ONE_HOT };
}
namespace State {
enum {
  TREE, MAX_GRADIENT, MAX_HESSIAN, EXPONENT_SUM, EXPONENT_COUNT, SQUARE_SUM, HESSIAN_SUM, INVALID
};
}
namespace Link {
enum { IDENTITY, EXP, SORTED, GAUSSIAN, BINARY, SOFTMAX, MULTILABEL };
}

constexpr int LIMBS = 4;
constexpr int RANK_CUTOFF = 30;
constexpr i64 EVERYTHING = 1LL << 32;
constexpr f64 WEIGHT_SCALE = 1 << 30;

struct Segment { i64 start, length, body, view; };
struct Part { i64 start, begin, end; };
struct Feature { i32 first_cell, n_bins, cells, direction; };
struct Split { i32 feature, low, high; };
