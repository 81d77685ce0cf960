// LambdaMART's gradients. A layer of the grid owns a supporting model, and a thread one row. A
// leader meets every row of its query, and any other row only the leaders.
#include "backends/structs.py"
#include "queries.cuh"
#include "float32.cuh"

KERNEL(256) rank_rows(Queries queries, Models models) {
  SupportingModel model = models.table[blockIdx.y];
  const f32* scores = models.raw + model.start;
  FOR_ROWS(i, model.length) {
    i32 query = queries.query_of[i], rank = 0;
    Scattered others(queries.starts[query], queries.starts[query + 1]);
    for (i32 left = others.size; left && rank < RANK_CUTOFF; left--) {
      i32 j = others.next();
      rank += scores[j] > scores[i] || (scores[j] == scores[i] && j < i);
    }
    queries.ranks[model.start + i] = rank;
    if (rank < RANK_CUTOFF) queries.leaders[model.start + others.first + rank] = i;
  }
}

KERNEL(256) lambdas(Queries queries, Rows rows, Models models, Gradients out) {
  SupportingModel model = models.table[blockIdx.y];
  const f32 *scores = models.raw + model.start, *gains = rows.targets;
  const i32 *ranks = queries.ranks + model.start, *leaders = queries.leaders + model.start;
  FOR_ROWS(i, model.length) {
    i32 query = queries.query_of[i], first = queries.starts[query];
    i32 size = queries.starts[query + 1] - first, middle = (RANK_CUTOFF + size) / 2;
    bool leads = ranks[i] < RANK_CUTOFF;
    i64 g = 0, h = 0;
    for (i32 at = first; at < first + (leads ? size : RANK_CUTOFF); at++) {
      i32 j = leads ? at : leaders[at];
      i32 ahead = ranks[i] < ranks[j] ? i : j, behind = i + j - ahead;
      f32 lead = (gains[ahead] - gains[behind]) * queries.units[query];
      f32 margin = scores[ahead] - scores[behind];
      f32 discount_change = queries.discounts[ranks[ahead]] -
                queries.discounts[ranks[behind] < RANK_CUTOFF ? ranks[behind] : middle];
      Sides in_order = both_sides(lead > 0.0f ? margin : -margin);
      f32 pull = narrow32(lead * discount_change * in_order.no);
      g += ahead == i ? (i32)pull : -(i32)pull;
      h += (i32)(fabsf(pull) * in_order.yes);
    }
    out.g[model.start + i] = narrow32((f32)g * queries.scales[query]);
    out.h[model.start + i] = narrow32((f32)h * queries.scales[query]);
  }
}
