// The best split of each feature.
//
// A candidate's score is a sum of one term for each (prefix, node, plane), in that order. So that
// a table of few features still fills the device, `ways` blocks (grid y) share a (site, feature),
// and within each `ways` threads share a candidate. They compute its terms side by side, and the
// first adds them in order.
#include "arithmetic.cuh"
#include "backends/cuda/shapes.py"
#include "nodes.cuh"
#include "reduce.cuh"
#include "scales.cuh"

struct Sums {
  i64 g, h;
  DEVICE Sums operator-(Sums other) const { return {g - other.g, h - other.h}; }
};

// A leaf's value w from the body, with w * G and w * w * H of the tail.
struct Leaf { f64 w, agreement, size; };
struct __align__(16) Term { f64 agreement, size; };

struct Site {
  const Histograms& histograms;
  const Nodes& nodes;
  int level, first_node, node_bits, totals_at;  // it has 2**node_bits nodes
  f64 g_resolution, h_resolution, l2, least_mass;

  DEVICE bool ordered() const { return nodes.n_parts > 1; }
  DEVICE int terms_a_prefix() const { return histograms.n_searched << node_bits; }

  DEVICE Sums at(int part, int node, int plane, int candidate) const {
    i64 row = ((i64)part * histograms.n_nodes + node) * histograms.n_searched + plane;
    const i64* g = histograms.sums + row * 2 * histograms.width + candidate;
    return {g[0], g[histograms.width]};
  }

  // The sums over all training rows, which the last prefix holds.
  DEVICE Sums all_rows(int node, int plane, int candidate) const {
    Sums total = {0, 0};
#pragma unroll 1
    for (int part = greater(0, nodes.n_parts - 2); part < nodes.n_parts; part++) {
      if (!has_rows(nodes, level, part, node)) continue;
      Sums one = at(part, node, plane, candidate);
      total = {total.g + one.g, total.h + one.h};
    }
    return total;
  }

  DEVICE Leaf leaf(Sums body, Sums tail) const {
    f64 mass = body.h * h_resolution;
    f64 w = mass >= least_mass && mass + l2 > 0.0 ? body.g * g_resolution / (mass + l2) : 0.0;
    return {w, w * (tail.g * g_resolution), w * w * (tail.h * h_resolution)};
  }

  DEVICE Term term(int number, int candidate, int direction, int constrained_outputs) const {
    int plane = number % histograms.n_searched, rest = number / histograms.n_searched;
    int node = first_node + (rest & ((1 << node_bits) - 1));
    int body_part = 2 * (rest >> node_bits), tail_part = body_part + ordered();
    if (!has_rows(nodes, level, body_part, node) || !has_rows(nodes, level, tail_part, node)) {
      return {0.0, 0.0};
    }
    Sums body = at(body_part, node, plane, candidate);
    Sums all_body = at(body_part, node, plane, totals_at);
    Sums tail = body, all_tail = all_body;
    if (ordered()) {
      tail = at(tail_part, node, plane, candidate);
      all_tail = at(tail_part, node, plane, totals_at);
    }
    Leaf inside = leaf(body, tail), outside = leaf(all_body - body, all_tail - tail);
    if (plane < constrained_outputs && direction * (outside.w - inside.w) < 0.0) {
      Leaf whole = leaf(all_body, all_tail);  // the two leaves will be pooled
      return {whole.agreement, whole.size};
    }
    return {inside.agreement + outside.agreement, inside.size + outside.size};
  }

  DEVICE f64 value(Term total, bool cosine) const {
    if (cosine) return total.size > 0.0 ? total.agreement / sqrt(total.size) : 0.0;
    return ordered() ? 2.0 * total.agreement - total.size : total.agreement;
  }

  // The children's gain minus the parent's, on all rows, for one (node, plane).
  DEVICE f64 gain_term(int number, int candidate) const {
    int plane = number % histograms.n_searched, node = first_node + number / histograms.n_searched;
    Sums inside = all_rows(node, plane, candidate), whole = all_rows(node, plane, totals_at);
    f64 children = leaf(inside, inside).agreement + leaf(whole - inside, whole - inside).agreement;
    return children - leaf(whole, whole).agreement;
  }

  DEVICE i64 lighter_child(int candidate) const {
    i64 inside = 0, whole = 0;
#pragma unroll 1
    for (int plane = 0; plane < histograms.n_searched; plane++) {
      inside += all_rows(first_node, plane, candidate).h;
      whole += all_rows(first_node, plane, totals_at).h;
    }
    return lesser(inside, whole - inside);
  }
};

// Whether a depthwise node is under a leaf, or has too few rows to split.
DEVICE bool closed(const Nodes& nodes, int level, int node) {
  int half = 1 << (level - 1), rows = 0;
  for (int part = greater(0, nodes.n_parts - 2); part < nodes.n_parts; part++) {
    rows += nodes.counts[count_at(nodes, level, part, node)];
  }
  return rows < 2 || nodes.splits[half - 1 + (node & (half - 1))].feature < 0;
}

// Whether one interaction group holds this feature and all those above the node.
DEVICE bool allowed(const Search& search, const Split* splits, i64 f, int level, int node) {
  for (int word = 0; word < search.n_words; word++) {
    i64 groups = search.constraints[f * search.n_words + word];
    for (int above = 0; above < level; above++) {
      i64 used = splits[(1 << above) - 1 + (node & ((1 << above) - 1))].feature;
      if (used >= 0) groups &= search.constraints[used * search.n_words + word];
    }
    if (groups) return true;
  }
  return search.n_words == 0;
}

// Column sampling, with one hashed feature always in.
DEVICE bool sampled(const Search& search, const Draws& draws, int f, int level) {
  u64 key = draw(stream(draws.seed, Purpose::COLUMNS, *draws.tree), level);
  i64 forced = high_word(key) % search.n_features;
  return f == forced || high_word(draw(key, f)) < draws.column_threshold;
}

// The size of the square root of a gain that comes from chance alone.
DEVICE f64 chance_deviation(const i64* summary) {
  Exponents exponents(summary, PACKED_BITS);
  i64 mass = summary[Summary::HESSIAN_SUM];
  if (!mass) return 0.0;
  f64 variance = summary[Summary::SQUARE_SUM] * power_of_two(exponents.h) / mass;
  return sqrt(variance) * power_of_two(-exponents.g);
}

// The gain of a candidate, for thread 0. A thread owns a term at a time.
DEVICE f64 gain_of(const Site& site, int candidate, Term* terms) {
  f64 total = 0.0;
  for (int first = 0; first < site.terms_a_prefix(); first += blockDim.x) {
    int count = lesser<int>(blockDim.x, site.terms_a_prefix() - first);
    if ((int)threadIdx.x < count) {
      terms[threadIdx.x].agreement = site.gain_term(first + threadIdx.x, candidate);
    }
    __syncthreads();
    for (int i = 0; threadIdx.x == 0 && i < count; i++) total += terms[i].agreement;
    __syncthreads();
  }
  return total;
}

RESIDENT_KERNEL(SCORE_THREADS, 2) score(Search search, Histograms histograms, Nodes nodes,
                                        Packed packed, Draws draws, i32 level, Band band) {
  __shared__ Term terms[SCORE_THREADS];
  __shared__ f64 unsplit;
  int f = band.begin + blockIdx.x % (band.end - band.begin);
  int number = blockIdx.x / (band.end - band.begin);
  i64 out = ((i64)number * search.n_features + f) * search.most_ways + blockIdx.y;
  bool is_closed = !nodes.symmetric && level && closed(nodes, level, number);
  if (is_closed || !sampled(search, draws, f, level) ||
      !allowed(search, nodes.splits, f, level, number)) {
    if (threadIdx.x == 0) search.best[out] = -1;
    return;
  }
  Exponents exponents(packed.summary, is_wide(packed) ? 2 * PACKED_BITS : PACKED_BITS);
  Site site = {histograms, nodes, level, number, nodes.symmetric ? level : 0, band.n_candidates,
               power_of_two(-exponents.g), power_of_two(-exponents.h), search.l2,
               nodes.symmetric ? search.min_child_weight : 0.0};
  Feature feature = search.features[f];
  int origin = feature.first_candidate - search.features[band.begin].first_candidate;
  int n_candidates = search.features[f + 1].first_candidate - feature.first_candidate;
  int n_terms = site.terms_a_prefix() * ((nodes.n_parts + 1) / 2);

  // Threads stand in `ways` rows. In the first round, the last column scores not splitting.
  int ways = gridDim.y, columns = blockDim.x / ways;
  int way = threadIdx.x / columns, column = threadIdx.x % columns;
  int start = blockIdx.y * (columns - 1);
  Best best = {0.0, -1};
  for (int first = start; first < n_candidates; first += ways * (columns - 1)) {
    bool is_last = column == columns - 1;
    bool active = is_last ? first == start : first + column < n_candidates;
    int candidate = is_last ? site.totals_at : origin + first + column;
    Term total = {0.0, 0.0};
    for (int term = way; term - way < n_terms; term += ways) {
      Term mine = {0.0, 0.0};
      if (active && term < n_terms) {
        mine = site.term(term, candidate, feature.direction, search.constrained_outputs);
      }
      total = {total.agreement + mine.agreement, total.size + mine.size};
      if (ways == 1) continue;
      terms[threadIdx.x] = mine;
      __syncthreads();
      for (int other = 1; way == 0 && other < ways; other++) {
        Term theirs = terms[other * columns + column];
        total = {total.agreement + theirs.agreement, total.size + theirs.size};
      }
      __syncthreads();
    }
    active &= way == 0;
    f64 value = active ? site.value(total, search.cosine) : 0.0;
    if (active && is_last) unsplit = value;
    __syncthreads();
    if (!active || is_last || !(value > -infinity()) || value == unsplit) continue;
    if (!nodes.symmetric) {
      i64 mass = site.lighter_child(candidate);
      if (mass == 0 || mass * site.h_resolution < search.min_child_weight) continue;
    }
    best.take(Best{value, first + column});
  }
  best = reduce_block(best);
  if (threadIdx.x == 0) search.best[out] = best.index;
  if (best.index < 0) return;
  bool in_sample = !site.ordered() && !search.cosine;
  f64 gain = in_sample ? best.value - unsplit : gain_of(site, origin + best.index, terms);
  if (threadIdx.x) return;
  f64 merit = unsplit + search.discounts[f] * (best.value - unsplit);
  if (!search.cosine) merit = merit > 0.0 ? sqrt(merit) : -sqrt(-merit);
  u64 noise_key = draw(stream(draws.seed, Purpose::NOISE, *draws.tree), (1 << level) + number);
  f64 noise = search.noise[*draws.tree] * chance_deviation(packed.summary);
  f64* scores = search.scores + 3 * out;
  scores[Score::VALUE] = best.value;
  scores[Score::MERIT] = merit + noise * normal(draw(noise_key, f));
  scores[Score::GAIN] = gain;
}
