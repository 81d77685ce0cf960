// Choose each site's split among its features' best, and send rows down the splits.
#include "arithmetic.cuh"
#include "backends/cuda/shapes.py"
#include "columns.cuh"
#include "nodes.cuh"
#include "reduce.cuh"

constexpr int SHARED_COUNTS = 4096;

struct Choice {
  Split split;
  f64 gain;
};

// Which of the `ways` blocks that scored a feature found its best candidate; -1 if none found one.
DEVICE int best_way(const Search& search, i64 first, int ways) {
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
DEVICE Choice choose(const Search& search, int site, int ways) {
  i64 first = (i64)site * search.n_features * search.most_ways;
  Best best = {0.0, -1};
  IN_BLOCK(f, search.n_features) {
    int way = best_way(search, first + f * search.most_ways, ways);
    int at = f * search.most_ways + way;
    if (way < 0) continue;
    const f64* scores = search.scores + 3 * (first + at);
    if (scores[Score::GAIN] > search.min_split_gain && scores[Score::MERIT] > -infinity()) {
      best.take(Best{scores[Score::MERIT], at});
    }
  }
  best = reduce_block(best);
  if (best.index < 0) return {{-1, 0, 255}, 0.0};
  int f = best.index / search.most_ways, candidate = search.best[first + best.index];
  Feature feature = search.features[f];
  int low = feature.candidates == Candidates::ONE_HOT ? candidate : candidate / feature.n_bins;
  int high = candidate % feature.n_bins;
  return {{f, low, high}, search.scores[3 * (first + best.index) + Score::GAIN]};
}

// By the whole block. The first node of a symmetric level holds the gain of all.
DEVICE void write_choice(const Nodes& nodes, int level, int site, Choice choice) {
  IN_BLOCK(i, nodes.symmetric ? 1 << level : 1) {
    nodes.splits[(1 << level) - 1 + site + i] = choice.split;
    nodes.gains[(1 << level) - 1 + site + i] = i ? 0.0 : choice.gain;
  }
}

// A block owns a site.
KERNEL(128) select_splits(Search search, Nodes nodes, i32 level, i32 ways) {
  write_choice(nodes, level, blockIdx.x, choose(search, blockIdx.x, ways));
}

DEVICE int outside(Split split, int bin) { return bin < split.low || bin > split.high; }

// The rows of each (part, child) of a level. Few counts are kept in shared memory, in several
// copies, so that the lanes of a warp seldom wait for each other.
struct Tally {
  i32 *shared, *global;
  i32 (*ranges)[2];  // of each part's rows
  int n_parts, child_bits, copies;

  DEVICE void count(int part, int child) const {
    int place = (part << child_bits) + child;
    if (copies) atomicAdd(shared + place * copies + (threadIdx.x & (copies - 1)), 1);
    else atomicAdd(global + place, 1);
  }

  // Of the `n` rows from `first` on. Nearly always, a part holds all of them or none.
  template <int n>
  DEVICE void count_rows(i32 first, const leaf_t* children) const {
#pragma unroll 1
    for (int part = 0; part < n_parts; part++) {
      i32 begin = ranges[part][0] - first, end = ranges[part][1] - first;
      if (begin <= 0 && end >= n && copies) {
        i32* counts = shared + (part << child_bits) * copies + (threadIdx.x & (copies - 1));
#pragma unroll
        for (int j = 0; j < n; j++) atomicAdd(counts + children[j] * copies, 1);
      } else if (begin < n && end > 0) {
#pragma unroll
        for (int j = 0; j < n; j++) {
          if (begin <= j && j < end) count(part, children[j]);
        }
      }
    }
  }
};

template <class T>
struct __align__(PARTITION_ROWS) Strip {
  T at[PARTITION_ROWS];
};

// One level in the stored order. A thread owns a strip of rows where one column splits them all,
// and else four. Unless the level is the last, the rows of each (part, child) are counted.
// With `ways` above 0 every block first chooses the symmetric level's split, which saves a launch.
KERNEL(256) partition(Search search, Bins bins, Nodes nodes, i32 level, i32 ways) {
  __shared__ i32 counts[SHARED_COUNTS], ranges[8][2];
  const Split* splits = nodes.splits + (1 << level) - 1;
  Split common;
  if (ways) {
    Choice choice = choose(search, 0, ways);
    if (blockIdx.x == 0) write_choice(nodes, level, 0, choice);
    common = choice.split;
  } else {
    common = splits[0];
  }
  int n_parts = level + 1 < nodes.depth ? nodes.n_parts : 0;
  int n_counts = n_parts << (level + 1);
  int copies = 32;
  while (copies * n_counts > SHARED_COUNTS) copies /= 2;
  IN_BLOCK(i, copies * n_counts) counts[i] = 0;
  IN_BLOCK(part, n_parts) {
    ranges[part][0] = nodes.parts[part].begin;
    ranges[part][1] = nodes.parts[part].end;
  }
  __syncthreads();
  i32* own_counts = nodes.own_counts + (n_parts ? count_at(nodes, level + 1, 0, 0) : 0);
  Tally tally = {counts, own_counts, ranges, n_parts, level + 1, copies};
  // Both loops may pass the last training row. `route` sets the evaluation rows afterwards.
  if (nodes.symmetric && greater(common.feature, 0) < bins.n_features) {
    const Strip<u8>* common_bins = (const Strip<u8>*)column(bins, greater(common.feature, 0));
    Strip<leaf_t>* leaves = (Strip<leaf_t>*)nodes.leaves;
    FOR_ROWS(strip, (nodes.n_rows + PARTITION_ROWS - 1) / PARTITION_ROWS) {
      Strip<leaf_t> at = {};
      if (level) at = leaves[strip];
      Strip<u8> found = common_bins[strip];
#pragma unroll
      for (int j = 0; j < PARTITION_ROWS; j++) at.at[j] |= outside(common, found.at[j]) << level;
      leaves[strip] = at;
      tally.count_rows<PARTITION_ROWS>(PARTITION_ROWS * strip, at.at);
    }
  } else {
    FOR_ROWS(quad, (nodes.n_rows + 3) / 4) {
      Quad<leaf_t> at = {};
      if (level) at = quad_at(nodes.leaves, quad);
#pragma unroll
      for (int j = 0; j < 4; j++) {
        i32 row = 4 * quad + j;
        if (row >= nodes.n_rows) continue;
        Split split = nodes.symmetric ? common : splits[at.at[j]];
        int bin = bin_of(bins, bins.column_of, greater(split.feature, 0), row);
        at.at[j] |= outside(split, bin) << level;
      }
      quad_at(nodes.leaves, quad) = at;
      tally.count_rows<4>(4 * quad, at.at);
    }
  }
  __syncthreads();
  IN_BLOCK(child, copies ? n_counts : 0) {
    i32 total = 0;
    for (int copy = 0; copy < copies; copy++) {  // from a start that spreads the banks
      total += counts[child * copies + ((child + copy) & (copies - 1))];
    }
    if (total) atomicAdd(own_counts + child, total);
  }
}

// The whole tree. Layer 0 of the grid owns the evaluation rows, and layer p the training rows as
// permutation p sees them. A thread owns a row, or four that go down the same columns.
KERNEL(256) route(Bins bins, Nodes nodes) {
  int permutation = blockIdx.y;
  const i32* column_of = bins.column_of + permutation * bins.n_features;
  leaf_t* leaves = nodes.leaves + permutation * nodes.stride;
  bool by_quads = permutation && nodes.symmetric;
  for (int level = 0; by_quads && level < nodes.depth; level++) {
    by_quads = greater(nodes.splits[(1 << level) - 1].feature, 0) < bins.n_features;
  }
  i32 n_quads = by_quads ? nodes.n_rows / 4 : 0;
  FOR_ROWS(quad, n_quads) {
    Quad<leaf_t> at = {};
    for (int level = 0; level < nodes.depth; level++) {
      Split split = nodes.splits[(1 << level) - 1];
      Quad<u8> found = quad_at(column(bins, column_of[greater(split.feature, 0)]), quad);
#pragma unroll
      for (int j = 0; j < 4; j++) at.at[j] |= outside(split, found.at[j]) << level;
    }
    quad_at(leaves, quad) = at;
  }
  i32 first_row = permutation ? 4 * n_quads : nodes.n_rows;
  FOR_ROWS(i, permutation ? nodes.n_rows - first_row : nodes.n_eval_rows) {
    int row = first_row + i, node = 0;
    for (int level = 0; level < nodes.depth; level++) {
      Split split = nodes.splits[(1 << level) - 1 + node];
      node |= outside(split, bin_of(bins, column_of, greater(split.feature, 0), row)) << level;
    }
    leaves[row] = node;
  }
}
