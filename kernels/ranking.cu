// LambdaMART's gradients. A layer of the grid owns a supporting model, and a thread one row, for
// which it visits the rest of its query in order.
#include "backends/structs.py"
#include "single.cuh"

KERNEL(256) rank_rows(Queries queries, Models models) {
  SupportingModel model = models.table[blockIdx.y];
  const f32* scores = models.raw + model.start;
  FOR_ROWS(i, model.length) {
    i32 query = queries.query_of[i], rank = 0;
    for (i32 j = queries.starts[query], end = queries.starts[query + 1]; j < end; j++) {
      rank += scores[j] > scores[i] || (scores[j] == scores[i] && j < i);
    }
    queries.ranks[model.start + i] = rank;
  }
}

KERNEL(256) lambdas(Queries queries, Rows rows, Models models, Gradients out) {
  SupportingModel model = models.table[blockIdx.y];
  const f32 *scores = models.raw + model.start, *gains = rows.targets;
  const i32* ranks = queries.ranks + model.start;
  FOR_ROWS(i, model.length) {
    i32 query = queries.query_of[i];
    f32 g = 0.0f, h = 0.0f, discount = queries.discounts[ranks[i]], scale = queries.scales[query];
    for (i32 j = queries.starts[query], end = queries.starts[query + 1]; j < end; j++) {
      if (gains[i] == gains[j] || lesser(ranks[i], ranks[j]) >= RANK_CUTOFF) continue;
      f32 lead = gains[i] - gains[j], margin = scores[i] - scores[j];
      Sides in_order = both_sides(lead > 0.0f ? margin : -margin);
      f32 pull = lead * scale * fabsf(discount - queries.discounts[ranks[j]]) * in_order.no;
      g += narrow32(pull);
      h += narrow32(fabsf(pull) * in_order.yes);
    }
    out.g[model.start + i] = g;
    out.h[model.start + i] = h;
  }
}
