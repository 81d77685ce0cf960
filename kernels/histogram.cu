// Sums of quantised gradients and hessians by (bucket, bundle, code). Each bundle is one column of
// its tile, and its code is simply a bin unless several features share the bundle.
//
// A block owns an equal piece of all buckets' entries in one tile (grid x), and one
// gradient channel (y). A thread owns four bytes of the tile for four entries at a time.
//
// Shared memory is [256 bins][gradient, hessian][32 columns] of 32-bit sums, the only native
// shared atomic. The column is the bank, and the 32 lanes of a warp always stand in 32 different
// columns, so no data can cause a conflict. A tile narrower than 32 is summed in 32 / width copies.
// Columns without a feature are summed too, which is cheaper than asking, and never flushed.
#include "backends/cuda/shapes.py"
#include "nodes.cuh"
#include "scales.cuh"

constexpr int LINES = 2 * 256, LINE_QUADS = TILE_WIDTH / 4;  // a line is one statistic of one bin

// Where the entries `begin..end` of one bucket come from.
struct Entries {
  const i32* rows;    // null if an entry's number is its row
  const i32* values;  // by entry, or by row if `gathered`
  bool gathered;
  i32 begin, end;
};

// Eight lanes hold the eight words of a row. At step s, the q-th eight take byte s ^ q of theirs.
// A bin takes 256 bytes, so one __byte_perm makes a sum's address from the bin and the column.
struct Thread {
  u32 selectors[4], columns[4];  // by step; a column is given in bytes
  DEVICE Thread() {
    u32 lane = threadIdx.x % 32;
#pragma unroll
    for (int step = 0; step < 4; step++) {
      u32 byte = step ^ lane / 8;
      // Each lane shuffles to itself, or the assembler would derive both anew before every atomic.
      selectors[step] = __shfl_sync(WHOLE_WARP, 0x5504 | byte << 4, lane);
      columns[step] = __shfl_sync(WHOLE_WARP, 4 * (lane % 8 * 4 + byte), lane);
    }
  }

  // With `counting` the second sum counts entries, by an increment that needs no operand.
  template <bool counting>
  DEVICE void add(u32 bins, i32 value, i32* sums) const {
    if (value == 0) return;
#pragma unroll
    for (int step = 0; step < 4; step++) {
      i32* sum = (i32*)((u8*)sums + __byte_perm(bins, columns[step], selectors[step]));
      atomicAdd(sum, value >> 16);
      atomicAdd(sum + TILE_WIDTH, counting ? 1 : value & 0xFFFF);
    }
  }
};

// Four entries, as one thread sees them.
struct Loaded {
  Quad<i32> values;
  u32 bins[4];
};

DEVICE Quad<i32> rows_at(const Entries& entries, i32 quad) {
  if (entries.rows) return quad_at(entries.rows, quad);
  return {4 * quad, 4 * quad + 1, 4 * quad + 2, 4 * quad + 3};
}

DEVICE void load(const Entries& entries, i32 quad, const Quad<i32>& rows, const u8* my_word,
                 u32 width, Loaded& loaded) {
  if (!entries.gathered) loaded.values = quad_at(entries.values, quad);
#pragma unroll
  for (int i = 0; i < 4; i++) {
    loaded.bins[i] = *(const u32*)(my_word + (u64)(u32)rows.at[i] * width);
    if (entries.gathered) loaded.values.at[i] = entries.values[rows.at[i]];
  }
}

// The loop takes whole quads, from a whole sector on, and so checks no entry's bounds. A quad's
// rows are loaded two turns ahead and their bins one, so the loads wait behind the atomics.
template <bool counting>
DEVICE void accumulate(Entries entries, const u8* tile, u32 width, const Thread& thread,
                       i32* sums) {
  u32 words = width / 4;
  const u8* my_word = tile + threadIdx.x % words * 4;
  i32 mine = threadIdx.x / words, stride = blockDim.x / words;
  i32 head_end = lesser((entries.begin + 7) / 8 * 8, entries.end);
  i32 tail = greater(entries.end / 4 * 4, head_end);
  i32 quad = head_end / 4 + mine, end = tail / 4;
  Quad<i32> rows = {};
  Loaded next = {};
  if (quad < end) load(entries, quad, rows_at(entries, quad), my_word, width, next);
  if (quad + stride < end) rows = rows_at(entries, quad + stride);

  i32 odd = mine < 8 ? entries.begin + mine : tail + mine - 8;  // an entry before or after those
  if (odd < (mine < 8 ? head_end : entries.end)) {
    i32 row = entries.rows ? entries.rows[odd] : odd;
    u32 bins = *(const u32*)(my_word + (i64)row * width);
    thread.add<counting>(bins, entries.values[entries.gathered ? row : odd], sums);
  }
#pragma unroll 1
  while (quad < end) {
    Loaded current = next;
    quad += stride;
    if (quad < end) load(entries, quad, rows, my_word, width, next);
    if (quad + stride < end) rows = rows_at(entries, quad + stride);
#pragma unroll
    for (int i = 0; i < 4; i++) thread.add<counting>(current.bins[i], current.values.at[i], sums);
  }
}

// Add the block's sums to `out`, the histograms of one bucket and channel, and clear them. A thread
// takes four columns of a line from every copy, and four lines of a column make one sector.
DEVICE void flush(i32* sums, const Tiles& tiles, int tile, int width, FeatureBatch batch, i64* out,
                  int n_searched, int g_shift, int h_shift) {
  int words = width / 4, word = threadIdx.x % words;
  i32 first_bins[4];  // of each column, or -1 if it is not in the feature batch
#pragma unroll
  for (int i = 0; i < 4; i++) {
    int bundle = tile * TILE_WIDTH + 4 * word + i;
    bool is_in_batch = batch.first_bundle <= bundle && bundle < batch.end_bundle;
    first_bins[i] = is_in_batch ? tiles.bundles[bundle].place : -1;
  }
#pragma unroll 1
  for (int line = threadIdx.x / words; line < LINES; line += blockDim.x / words) {
    Quad<i32> total = {};
#pragma unroll 1
    for (int copy = 0; copy < LINE_QUADS; copy += words) {  // from a start that spreads the banks
      int quad = line * LINE_QUADS + (line * words + copy) % LINE_QUADS + word;
      Quad<i32> found = quad_at(sums, quad);
      quad_at(sums, quad) = Quad<i32>{};
#pragma unroll
      for (int i = 0; i < 4; i++) total.at[i] += found.at[i];
    }
    int bin = line / 2, statistic = line % 2;
#pragma unroll
    for (int i = 0; i < 4; i++) {
      if (first_bins[i] < 0 || total.at[i] == 0) continue;
      i64* sum = out + (i64)(first_bins[i] + bin) * n_searched * 2 + statistic;
      add_atomically(sum, total.at[i] * (1LL << (statistic ? h_shift : g_shift)));
    }
  }
}

// All buckets' entries are laid end to end, and cut into one equal piece for each block. Each
// bucket is followed by padding that stands for the cost of its flush, so that with few entries no
// block has to flush one bucket after another.
struct Schedule {
  u32 padding, begin, end;  // `begin..end` is this block's piece
  DEVICE Schedule(i64 n_entries, int n_buckets, int my_piece, int n_pieces) {
    u32 all_padding = greater<u32>(n_entries / 4, n_pieces * LEAST_PIECE);
    padding = lesser<u32>(LEAST_PIECE, all_padding / n_buckets);
    u32 length = n_entries + (n_buckets - 1) * padding;
    i64 piece = greater<u32>(LEAST_PIECE, (length + n_pieces - 1) / n_pieces);
    begin = lesser<i64>(my_piece * piece, length);
    end = lesser<i64>(begin + piece, length);
  }
};

// A tile has `pieces` blocks. The last has what is left of the grid: fewer, if it is narrower.
KERNEL(1024) build_histograms(Tiles tiles, FixedPointGradients quantized, Nodes nodes,
                              Buckets buckets, Histograms histograms, i32 depth, FeatureBatch batch,
                              i32 pieces) {
  extern __shared__ i32 sums[];
  int channel = blockIdx.y, n_searched = quantized.n_searched;
  bool upper = channel >= n_searched, has_30_bits = needs_30_bits(quantized);
  if (upper && !has_30_bits) return;
  int n_buckets = nodes.n_segments * buckets_a_segment(nodes, buckets, depth);
  if (n_buckets == 0) return;
  int tile = batch.first_bundle / TILE_WIDTH + blockIdx.x / pieces, my_piece = blockIdx.x % pieces;
  int n_pieces = lesser<int>(pieces, gridDim.x - (blockIdx.x - my_piece));
  Schedule schedule(first_entry(nodes, buckets, depth, n_buckets), n_buckets, my_piece, n_pieces);
  if (schedule.begin >= schedule.end) return;

  int width = tile == tiles.n_tiles - 1 ? tiles.last_width : TILE_WIDTH;
  const u8* bins = tiles.bins + (i64)tile * TILE_WIDTH * tiles.n_rows;
  Thread thread;
  bool counting = quantized.unit_hessians && upper == has_30_bits;
  int g_shift = upper ? GRADIENT_BITS : 0;
  int h_shift = g_shift + (counting ? Exponents(quantized.summary, GRADIENT_BITS).h : 0);
  IN_BLOCK(quad, LINES * LINE_QUADS) quad_at(sums, quad) = Quad<i32>{};

  int bucket = 0;  // the last that starts before the piece does, or with it
  for (int after = n_buckets; after - bucket > 1;) {
    int middle = (bucket + after) / 2;
    i64 start = first_entry(nodes, buckets, depth, middle) + (i64)middle * schedule.padding;
    if (start <= schedule.begin) bucket = middle;
    else after = middle;
  }
  for (i32 at = 0;;) {  // the piece ends with the last bucket at the latest
    i32 first = first_entry(nodes, buckets, depth, bucket);
    i64 paddings = (i64)bucket * schedule.padding;
    if (first + paddings >= schedule.end) break;
    at = greater<i64>(greater(at, first), schedule.begin - paddings);
    i64 end = lesser(first_entry(nodes, buckets, depth, bucket + 1), schedule.end - paddings);
    if (at >= end) {
      at = 0;
      bucket++;
      continue;
    }
    i32 stop = lesser<i64>(end, (i64)at + FLUSH_ROWS);
    Segment segment = nodes.segments[bucket / buckets_a_segment(nodes, buckets, depth)];
    const i32* by_row = quantized.values + channel * quantized.n_positions + segment.start;
    i32 to_row = segment.begin - first;
    Entries entries = {nullptr, by_row, false, at + to_row, stop + to_row};
    if (depth) {
      BucketRows found(nodes, buckets, quantized.n_positions, bucket);
      bool gathered = channel > 0 || !nodes.symmetric;
      entries = {found.rows, gathered ? by_row : buckets.values, gathered, at + found.shift,
                 stop + found.shift};
    }
    __syncthreads();
    if (counting) accumulate<true>(entries, bins, width, thread, sums);
    else accumulate<false>(entries, bins, width, thread, sums);
    __syncthreads();
    i64 first_sum = (bucket * histograms.bin_width * n_searched + channel % n_searched) * 2;
    i64* out = histograms.by_bin + first_sum;
    flush(sums, tiles, tile, width, batch, out, n_searched, g_shift, h_shift);
    at = stop;
  }
}
