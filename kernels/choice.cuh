// Choose a split group's split among its features' best. The twin of `choose` in cpu/score.py.
#include "arithmetic.cuh"
#include "backends/structs.py"
#include "reduce.cuh"

struct Choice {
  Split split;
  f64 gain;
};

// Which of the `ways` blocks that scored a feature found its best candidate; -1 if none found one.
DEVICE int best_way(const SplitSearch& search, i64 first, int ways) {
  Best best = {0.0, -1};
  int winner = -1;
  for (int way = 0; way < ways; way++) {
    int candidate = search.best[first + way];
    if (candidate < 0) continue;
    best.take(Best{search.scores[3 * (first + way) + Score::VALUE], candidate});
    if (best.index == candidate) winner = way;
  }
  return winner;
}

// By the whole block, in which a thread owns a feature at a time.
DEVICE Choice choose(const SplitSearch& search, int group, int ways) {
  i64 first = (i64)group * search.n_features * search.most_ways;
  Best best = {0.0, -1};
  IN_BLOCK(f, search.n_features) {
    int way = best_way(search, first + f * search.most_ways, ways);
    int at = f * search.most_ways + way;
    if (way < 0) continue;
    const f64* scores = search.scores + 3 * (first + at);
    if (scores[Score::GAIN] > search.min_split_gain && scores[Score::ADJUSTED] > -infinity()) {
      best.take(Best{scores[Score::ADJUSTED], at});
    }
  }
  best = reduce_block(best);
  if (best.index < 0) return {{-1, 0, 255}, 0.0};
  int f = best.index / search.most_ways, candidate = search.best[first + best.index];
  Feature feature = search.features[f];
  int low = feature.split_kind == SplitKind::ONE_HOT ? candidate : candidate / feature.n_bins;
  int high = candidate % feature.n_bins;
  return {{f, low, high}, search.scores[3 * (first + best.index) + Score::GAIN]};
}

// By the whole block, for a symmetric tree. The first split of the level holds the gain of all.
DEVICE void write_splits(const Nodes& nodes, int depth, Choice choice) {
  IN_BLOCK(i, 1 << depth) {
    nodes.splits[(1 << depth) - 1 + i] = choice.split;
    nodes.gains[(1 << depth) - 1 + i] = i ? 0.0 : choice.gain;
  }
}
