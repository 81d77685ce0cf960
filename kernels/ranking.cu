// LambdaMART's gradients. A layer of the grid owns a segment, and a thread one row, for which it
// visits the rest of its group in order. raw, ranks, g, h: (slots,).
#include "arithmetic.cuh"
#include "codes.cuh"

KERNEL(256) rank_rows(const Segment* segments, const f32* raw, const i32* group_of,
                      const i32* group_starts, i32* ranks) {
  Segment segment = segments[blockIdx.y];
  const f32* scores = raw + segment.start;
  FOR_EACH(i, segment.length) {
    i32 rank = 0;
    for (i64 j = group_starts[group_of[i]], end = group_starts[group_of[i] + 1]; j < end; j++) {
      rank += scores[j] > scores[i] || (scores[j] == scores[i] && j < i);
    }
    ranks[segment.start + i] = rank;
  }
}

KERNEL(256) lambdas(const Segment* segments, const f32* raw, const f32* gains, const i32* group_of,
                    const i32* group_starts, const f64* group_scales, const i32* all_ranks, f32* g,
                    f32* h) {
  Segment segment = segments[blockIdx.y];
  const f32* scores = raw + segment.start;
  const i32* ranks = all_ranks + segment.start;
  FOR_EACH(i, segment.length) {
    i32 group = group_of[i];
    f64 gradient = 0.0, hessian = 0.0, discount = rank_discount(ranks[i]);
    for (i64 j = group_starts[group], end = group_starts[group + 1]; j < end; j++) {
      if (gains[i] == gains[j] || lesser(ranks[i], ranks[j]) >= RANK_CUTOFF) continue;
      f64 lead = (f64)gains[i] - (f64)gains[j], margin = (f64)scores[i] - (f64)scores[j];
      f64 swap = lead * fabs(discount - rank_discount(ranks[j])) * group_scales[group];
      f64 wrong = sigmoid(lead > 0.0 ? -margin : margin);
      gradient += swap * wrong;
      hessian += fabs(swap) * (wrong * (1.0 - wrong));
    }
    g[segment.start + i] = narrow(gradient);
    h[segment.start + i] = narrow(hessian);
  }
}
