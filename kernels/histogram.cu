// Sums of quantised gradients and hessians by (bucket, feature, bin).
//
// A block owns an even share of all buckets' entries in one tile of features (grid x), and one
// plane of the packed values (y). A thread owns four bytes of the tile for four entries at a time.
//
// Shared memory is [gradient, hessian][256 bins][32 columns] of 32-bit sums, the only native
// shared atomic. The column is the bank, and the 32 lanes of a warp always stand in 32 different
// columns, so no data can cause a conflict. A tile narrower than 32 is summed in 32 / width copies.
// Columns without a feature are summed too, which is cheaper than asking, and never flushed.
#include "backends/cuda/shapes.py"
#include "nodes.cuh"
#include "scales.cuh"

constexpr int SUMS = 256 * TILE_WIDTH;  // of one statistic

// Where the entries `begin..end` of one bucket come from.
struct Entries {
  const i32* rows;    // null if an entry's number is its row
  const i32* values;  // by entry, or by row if `gathered`
  bool gathered;
  i32 begin, end;
};

// Eight lanes hold the eight words of a row. At step s, the q-th eight take byte s ^ q of theirs.
struct Lane {
  u32 byte_order;    // a __byte_perm selector that puts the byte of step s at place s
  u32 first_column;  // in bytes; step s adds to column `first_column ^ 4 * s`
  DEVICE Lane() {
    u32 lane = threadIdx.x % 32, eighth = lane / 8;
    // Each lane shuffles to itself, or the assembler would derive both anew before every atomic.
    byte_order = __shfl_sync(WHOLE_WARP, 0x3210 ^ eighth * 0x1111, lane);
    first_column = __shfl_sync(WHOLE_WARP, 4 * (lane % 8 * 4 + eighth), lane);
  }
};

// With `counting` the second sum counts entries, by an increment that needs no operand.
template <bool counting>
DEVICE void accumulate(Entries entries, const u8* tile, u32 width, Lane lane, i32* sums) {
  u32 words = width / 4;
  const u32* my_word = (const u32*)tile + threadIdx.x % words;
  i32 first = entries.begin / 8 * 8 + threadIdx.x / words * 4;
  i32 stride = blockDim.x / words * 4;
  for (i32 at = first; at < entries.end; at += stride) {
    Quad<i32> rows = {at, at + 1, at + 2, at + 3}, values = {};
    if (entries.rows) rows = *(const Quad<i32>*)(entries.rows + at);
    if (!entries.gathered) values = *(const Quad<i32>*)(entries.values + at);
    u32 bins[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {  // all loads first, so that they are in flight together
      bool inside = entries.begin <= at + i && at + i < entries.end;
      bins[i] = inside ? my_word[(u64)(u32)rows.at[i] * words] : 0;
      if (entries.gathered && inside) values.at[i] = entries.values[rows.at[i]];
      if (!inside) values.at[i] = 0;
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
      if (values.at[i] == 0) continue;
      u32 in_order = __byte_perm(bins[i], 0, lane.byte_order);
      i32 g = values.at[i] >> 16, h = counting ? 1 : values.at[i] & 0xFFFF;
#pragma unroll
      for (int step = 0; step < 4; step++) {
        u32 bin = __byte_perm(in_order, 0, 0x4440 + step);
        i32* sum = (i32*)((u8*)sums + (bin * 4 * TILE_WIDTH + (lane.first_column ^ 4 * step)));
        atomicAdd(sum, g);
        atomicAdd(sum + SUMS, h);
      }
    }
  }
}

// A tile has `shares` blocks. The last has what is left of the grid: fewer, if it is narrower.
KERNEL(1024) build_histograms(Tiles tiles, Packed packed, Nodes nodes, Buckets buckets,
                              Histograms histograms, i32 level, Band band, i32 shares) {
  extern __shared__ i32 sums[];
  int plane = blockIdx.y, n_searched = packed.n_searched;
  bool upper = plane >= n_searched, wide = is_wide(packed);
  if (upper && !wide) return;
  int per_part = buckets_a_part(nodes, level), n_buckets = nodes.n_parts * per_part;
  int tile = band.begin / TILE_WIDTH + blockIdx.x / shares, my_share = blockIdx.x % shares;
  int n_shares = lesser<int>(shares, gridDim.x - (blockIdx.x - my_share));
  i64 total = first_entry(nodes, buckets, level, n_buckets);
  i64 share = greater<i64>(LEAST_SHARE, (u32)(total + n_shares - 1) / n_shares);
  i64 at = my_share * share, end = lesser(at + share, total);
  if (at >= end) return;

  int width = tile == tiles.n_tiles - 1 ? tiles.last_width : TILE_WIDTH;
  const u8* bins = tiles.bins + (i64)tile * TILE_WIDTH * tiles.n_rows;
  Lane lane;
  // In a flush four lanes take two bins of one column, which make one sector of global memory.
  int column = threadIdx.x / 4 % 32, statistic = threadIdx.x % 2;
  int feature = tile * TILE_WIDTH + (column & (width - 1));
  bool flushes = band.begin <= feature && feature < band.end;
  i64 first_bin = flushes ? histograms.features[feature].first_candidate : 0;
  first_bin -= histograms.features[band.begin].first_candidate;
  bool counting = packed.unit_hessians && upper == wide;
  int shift = upper ? PACKED_BITS : 0;
  if (counting && statistic) shift += Exponents(packed.summary, PACKED_BITS).h;
  IN_BLOCK(i, 2 * SUMS) sums[i] = 0;

  int bucket = level ? lower_bound(buckets.starts, 0, n_buckets, (i32)at + 1) - 1 : 0;
  while (at < end) {
    while (first_entry(nodes, buckets, level, bucket + 1) <= at) bucket++;
    i64 stop = lesser(lesser(end, at + FLUSH_ROWS), first_entry(nodes, buckets, level, bucket + 1));
    Part part = nodes.parts[bucket / per_part];
    const i32* by_row = packed.values + plane * packed.n_slots + part.start;
    const i32* values = plane ? by_row : buckets.values;
    Entries entries = {buckets.rows, values, plane > 0, (i32)at, (i32)stop};
    if (level == 0) {
      i64 to_row = part.begin - first_entry(nodes, buckets, level, bucket);
      entries = {nullptr, by_row, false, (i32)(at + to_row), (i32)(stop + to_row)};
    }
    __syncthreads();
    if (counting) accumulate<true>(entries, bins, width, lane, sums);
    else accumulate<false>(entries, bins, width, lane, sums);
    __syncthreads();
    for (int bin = threadIdx.x / 128 * 2 + threadIdx.x / 2 % 2; flushes && bin < 256;
         bin += blockDim.x / 64) {
      i32* sum = sums + statistic * SUMS + bin * TILE_WIDTH + column;
      if (*sum == 0) continue;
      i64 place = (bucket * histograms.width + first_bin + bin) * n_searched + plane % n_searched;
      add_atomically(histograms.by_bin + place * 2 + statistic, *sum * (1LL << shift));
      *sum = 0;
    }
    at = stop;
  }
}
