// The best split of each feature, for each split group: the nodes that take one split, which are
// a whole level of a symmetric tree, or one node of any other.
//
// A candidate's score is a sum of one term for each (prefix, node, channel), in that order. So that
// a table of few features still fills the device, `ways` blocks (grid y) share a (split group,
// feature), and within each `ways` threads share a candidate. They compute its terms side by side,
// and the first adds them in order.
#include "arithmetic.cuh"
#include "backends/cuda/shapes.py"
#include "frontier.cuh"
#include "reduce.cuh"
#include "scales.cuh"

struct Sums {
  i64 g, h;
  DEVICE Sums operator-(Sums other) const { return {g - other.g, h - other.h}; }
};

// A leaf's value w from the body, with w * G and w * w * H of the tail.
struct Leaf { f64 w, agreement, size; };
struct __align__(16) Term { f64 agreement, size; };

struct SplitGroup {
  const Histograms& histograms;
  const Nodes& nodes;
  int tree_level;  // of a symmetric tree, whose split group has 2**level nodes; else 0
  int first_buffer, totals_at;
  f64 g_resolution, h_resolution, l1, l2;
  f64 least_mass, least_rows;  // under which a leaf of a symmetric tree gets no value

  DEVICE bool ordered() const { return nodes.n_segments > 1; }
  DEVICE int terms_a_prefix() const { return histograms.n_searched << tree_level; }

  DEVICE Sums at(int segment, int node, int channel, int candidate) const {
    i64 row = ((i64)segment * histograms.n_buffers + node) * histograms.n_searched + channel;
    const i64* g = histograms.sums + row * 2 * histograms.width + candidate;
    return {g[0], g[histograms.width]};
  }

  // The sums over all training rows, which the last prefix holds.
  DEVICE Sums all_rows(int node, int channel, int candidate) const {
    Sums total = {0, 0};
#pragma unroll 1
    for (int segment = greater(0, nodes.n_segments - 2); segment < nodes.n_segments; segment++) {
      if (!has_rows(nodes, tree_level, segment, node)) continue;
      Sums one = at(segment, node, channel, candidate);
      total = {total.g + one.g, total.h + one.h};
    }
    return total;
  }

  // The hessian under which a child gets no value. Its rows are taken from its fraction of `whole`.
  DEVICE f64 least_of(int node, Sums whole) const {
    if (least_rows == 0.0) return least_mass;
    i32 rows = tree_level ? 0 : nodes.n_total_rows;
    for (int s = greater(0, nodes.n_segments - 2); tree_level && s < nodes.n_segments; s++) {
      rows += nodes.counts[count_at(nodes, tree_level, s, node)];
    }
    return greater(least_mass, least_rows / greater(1, rows) * (whole.h * h_resolution));
  }

  DEVICE Leaf leaf(f64 least, Sums body, Sums tail, bool held_out) const {
    f64 pull = body.g * g_resolution, mass = body.h * h_resolution;
    if (l1 > 0.0) pull -= greater(-l1, lesser(l1, pull));
    f64 w = mass >= least && mass + l2 > 0.0 ? pull / (mass + l2) : 0.0;
    return {w, w * (held_out ? tail.g * g_resolution : pull), w * w * (tail.h * h_resolution)};
  }

  DEVICE Term term(int number, int candidate, int direction, int constrained_outputs) const {
    int channel = number % histograms.n_searched, rest = number / histograms.n_searched;
    int node = first_buffer + (rest & ((1 << tree_level) - 1));
    int body_segment = 2 * (rest >> tree_level), tail_segment = body_segment + ordered();
    if (!has_rows(nodes, tree_level, body_segment, node) ||
        !has_rows(nodes, tree_level, tail_segment, node)) {
      return {0.0, 0.0};
    }
    Sums body = at(body_segment, node, channel, candidate);
    Sums all_body = at(body_segment, node, channel, totals_at);
    Sums tail = body, all_tail = all_body;
    if (ordered()) {
      tail = at(tail_segment, node, channel, candidate);
      all_tail = at(tail_segment, node, channel, totals_at);
    }
    f64 least = least_of(node, all_body);
    Leaf inside = leaf(least, body, tail, ordered());
    Leaf outside = leaf(least, all_body - body, all_tail - tail, ordered());
    if (channel < constrained_outputs && direction * (outside.w - inside.w) < 0.0) {
      Leaf whole = leaf(least, all_body, all_tail, ordered());  // the two leaves will be pooled
      return {whole.agreement, whole.size};
    }
    return {inside.agreement + outside.agreement, inside.size + outside.size};
  }

  DEVICE f64 value(Term total, bool cosine) const {
    if (cosine) return total.size > 0.0 ? total.agreement / sqrt(total.size) : 0.0;
    return ordered() ? 2.0 * total.agreement - total.size : total.agreement;
  }

  // The children's gain minus the parent's, on all rows, for one (node, channel).
  DEVICE f64 gain_term(int number, int candidate) const {
    int channel = number % histograms.n_searched;
    int node = first_buffer + number / histograms.n_searched;
    Sums inside = all_rows(node, channel, candidate), whole = all_rows(node, channel, totals_at);
    f64 least = least_of(node, whole);
    auto gain = [&](Sums sums) { return leaf(least, sums, sums, false).agreement; };
    return gain(inside) + gain(whole - inside) - gain(whole);
  }

  // The hessians inside a candidate's range, over all channels and training rows.
  DEVICE i64 total_mass(int candidate) const {
    i64 mass = 0;
#pragma unroll 1
    for (int channel = 0; channel < histograms.n_searched; channel++) {
      mass += all_rows(first_buffer, channel, candidate).h;
    }
    return mass;
  }
};

// The least sum of hessians in a child, of a node that has the sum `whole`.
DEVICE i64 least_child(const SplitSearch& search, i64 whole, i32 n_rows, f64 h_scale) {
  f64 least = search.min_child_weight * h_scale;
  if (search.min_samples_leaf > 1) {
    least = greater(least, (search.min_samples_leaf - 0.5) / n_rows * whole);
  }
  return greater<i64>(1, ceil(lesser<f64>(least, 1LL << 62)));
}

// Whether one interaction group holds this feature and all those above the node.
DEVICE bool allowed(const SplitSearch& search, const Nodes& nodes, i64 f, int number, int depth) {
  for (int word = 0; word < search.n_words; word++) {
    i64 interactions = search.constraints[f * search.n_words + word];
    for (int tree_level = 0, node = number; tree_level < depth; tree_level++) {
      int split = nodes.symmetric ? (1 << tree_level) - 1 : (node - 1) / 2;
      if (!nodes.symmetric) node = nodes.split_nodes[split];
      i64 used = nodes.splits[split].feature;
      if (used >= 0) interactions &= search.constraints[used * search.n_words + word];
    }
    if (interactions) return true;
  }
  return search.n_words == 0;
}

// The features that a tree, or one depth of it, may split on. One is always among them.
struct Sample {
  u64 key;
  i64 threshold, forced;
  DEVICE bool holds(i64 f) const { return f == forced || high_word(draw(key, f)) < threshold; }
};

// Whether a feature is in the tree's sample and in the depth's.
DEVICE bool sampled(const SplitSearch& search, const Draws& draws, int f, int depth) {
  u64 key = stream(draws.seed, Purpose::TREE_COLUMNS, *draws.tree);
  Sample of_tree = {key, draws.tree_column_threshold, (u32)high_word(key) % search.n_features};
  key = draw(stream(draws.seed, Purpose::COLUMNS, *draws.tree), depth);
  Sample of_depth = {key, draws.depth_column_threshold, (u32)high_word(key) % search.n_features};
  if (!of_tree.holds(of_depth.forced)) of_depth.forced = of_tree.forced;
  return of_tree.holds(f) && of_depth.holds(f);
}

// The size of the square root of a gain that comes from chance alone.
DEVICE f64 chance_deviation(const i64* summary) {
  Exponents exponents(summary, GRADIENT_BITS);
  i64 mass = summary[Summary::HESSIAN_SUM];
  if (!mass) return 0.0;
  f64 variance = summary[Summary::SQUARE_SUM] * power_of_two(exponents.h) / mass;
  return sqrt(variance) * power_of_two(-exponents.g);
}

// The gain of a candidate, for thread 0. A thread owns a term at a time.
DEVICE f64 gain_of(const SplitGroup& group, int candidate, Term* terms) {
  f64 total = 0.0;
  for (int first = 0; first < group.terms_a_prefix(); first += blockDim.x) {
    int count = lesser<int>(blockDim.x, group.terms_a_prefix() - first);
    if ((int)threadIdx.x < count) {
      terms[threadIdx.x].agreement = group.gain_term(first + threadIdx.x, candidate);
    }
    __syncthreads();
    for (int i = 0; threadIdx.x == 0 && i < count; i++) total += terms[i].agreement;
    __syncthreads();
  }
  return total;
}

RESIDENT_KERNEL(SCORE_THREADS, 2) score(SplitSearch search, Histograms histograms, Nodes nodes,
                                        Frontier frontier, FixedPointGradients quantized,
                                        Draws draws, NodeBatch node_batch, FeatureBatch batch) {
  __shared__ Term terms[SCORE_THREADS];
  __shared__ f64 unsplit;
  int f = batch.begin + blockIdx.x % (batch.end - batch.begin);
  int number = blockIdx.x / (batch.end - batch.begin);
  i64 out = ((i64)number * search.n_features + f) * search.most_ways + blockIdx.y;
  int node = nodes.symmetric ? (1 << node_batch.wave) - 1 : 0, depth = node_batch.wave, buffer = 0;
  if (!nodes.symmetric) {
    Range searched = batch_nodes(nodes, node_batch);
    node = searched.begin + number;
    if (node >= searched.end) return;
    depth = frontier.table[node].depth;
    buffer = frontier.table[node].buffer;
  }
  if (buffer < 0 || !sampled(search, draws, f, depth) || !allowed(search, nodes, f, node, depth)) {
    if (threadIdx.x == 0) search.best[out] = -1;
    return;
  }
  Exponents exponents(quantized.summary,
                      needs_30_bits(quantized) ? 2 * GRADIENT_BITS : GRADIENT_BITS);
  SplitGroup group = {histograms, nodes, nodes.symmetric ? depth : 0, buffer, batch.n_candidates,
               power_of_two(-exponents.g), power_of_two(-exponents.h), search.l1, search.l2};
  i64 whole = 0, least = 0;  // hessians: the node's, and the least of a child
  if (nodes.symmetric) {
    group.least_mass = search.min_child_weight;
    group.least_rows = search.min_samples_leaf > 1 ? search.min_samples_leaf - 0.5 : 0.0;
  } else {
    whole = group.total_mass(group.totals_at);
    i32 n_rows = count_rows(nodes, frontier, node);
    least = least_child(search, whole, n_rows, power_of_two(exponents.h));
  }
  Feature feature = search.features[f];
  int origin = feature.first_candidate - search.features[batch.begin].first_candidate;
  int n_candidates = search.features[f + 1].first_candidate - feature.first_candidate;
  int n_terms = group.terms_a_prefix() * ((nodes.n_segments + 1) / 2);

  // Threads stand in `ways` rows. In the first round, the last column scores not splitting.
  int ways = gridDim.y, columns = blockDim.x / ways;
  int way = threadIdx.x / columns, column = threadIdx.x % columns;
  int start = blockIdx.y * (columns - 1);
  Best best = {0.0, -1};
  for (int first = start; first < n_candidates; first += ways * (columns - 1)) {
    bool is_last = column == columns - 1;
    bool active = is_last ? first == start : first + column < n_candidates;
    int candidate = is_last ? group.totals_at : origin + first + column;
    Term total = {0.0, 0.0};
    for (int term = way; term - way < n_terms; term += ways) {
      Term mine = {0.0, 0.0};
      if (active && term < n_terms) {
        mine = group.term(term, candidate, feature.direction, search.constrained_outputs);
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
    f64 value = active ? group.value(total, search.cosine) : 0.0;
    if (active && is_last) unsplit = value;
    __syncthreads();
    if (!active || is_last || !(value > -infinity()) || value == unsplit) continue;
    if (!nodes.symmetric) {
      i64 mass = group.total_mass(candidate);
      if (lesser(mass, whole - mass) < least) continue;
    }
    best.take(Best{value, first + column});
  }
  best = reduce_block(best);
  if (threadIdx.x == 0) search.best[out] = best.index;
  if (best.index < 0) return;
  bool in_sample = !group.ordered() && !search.cosine;
  f64 gain = in_sample ? best.value - unsplit : gain_of(group, origin + best.index, terms);
  if (threadIdx.x) return;
  f64 adjusted = unsplit + search.gain_multipliers[f] * (best.value - unsplit);
  if (!search.cosine) adjusted = adjusted > 0.0 ? sqrt(adjusted) : -sqrt(-adjusted);
  u64 noise_key = draw(stream(draws.seed, Purpose::NOISE, *draws.tree), node + 1);
  f64 noise = search.noise[*draws.tree] * chance_deviation(quantized.summary);
  f64* scores = search.scores + 3 * out;
  scores[Score::VALUE] = best.value;
  scores[Score::ADJUSTED] = adjusted + noise * normal(draw(noise_key, f));
  scores[Score::GAIN] = gain;
}
