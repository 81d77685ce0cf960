// Sums of quantised gradients and hessians by (bucket, feature, bin).
//
// A block owns an even share of all buckets' entries (grid x), one tile of features (y) and one
// plane of `packed` (z). A thread owns four bytes of the tile for four entries at a time.
//
// Shared memory is [gradient, hessian][256 bins][32 columns] of 32-bit sums, the only native
// shared atomic. The column is the bank, and the 32 lanes of a warp always stand in 32 different
// columns, so no data can cause a conflict. A tile narrower than 32 is summed in 32 / width copies.
//
// tiles: (tiles, n_rows, width). packed: (planes, n_packed).
// histograms: (buckets, n_cells, n_searched, 2).
#include "scales.cuh"

constexpr int PLANE = 256 * 32;
constexpr i64 FLUSH_ROWS = 1 << 16;  // 16-bit values of more rows could overflow 32 bits
constexpr i64 LEAST_SHARE = 1024;    // fewer entries do not repay a flush

// At the root a bucket is a whole part, and its entries are not stored.
struct Buckets {
  const Part* parts;
  const i32* starts;  // null at the root
  DEVICE i64 start(int bucket) const {
    if (starts) return starts[bucket];
    i64 total = 0;
    for (int part = 0; part < bucket; part++) total += parts[part].end - parts[part].begin;
    return total;
  }
};

// Where the entries `begin..end` of one bucket come from.
struct Entries {
  const i32* rows;    // null if an entry's number is its row
  const i32* values;  // by entry, or by row if `gathered`
  bool gathered;
  i32 begin, end;
};

DEVICE void accumulate(Entries entries, const u8* tile, int width, u32 live_columns, i32* sums) {
  int lane = threadIdx.x % 32, words = width / 4;
  const u32* mine = (const u32*)tile + lane % words;
  for (i64 at = entries.begin / 8 * 8 + threadIdx.x / words * 4; at < entries.end;
       at += blockDim.x / words * 4) {
    Quad<i32> rows = {(i32)at, (i32)at + 1, (i32)at + 2, (i32)at + 3}, values = {};
    if (entries.rows) rows = *(const Quad<i32>*)(entries.rows + at);
    if (!entries.gathered) values = *(const Quad<i32>*)(entries.values + at);
    u32 bins[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {  // all loads first, so that they are in flight together
      bool inside = entries.begin <= at + i && at + i < entries.end;
      bins[i] = inside ? mine[(i64)rows.at[i] * words] : 0;
      if (entries.gathered && inside) values.at[i] = entries.values[rows.at[i]];
      if (!inside) values.at[i] = 0;
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
#pragma unroll
      for (int step = 0; step < 4; step++) {
        int byte = (step + lane / 8) % 4, column = lane % 8 * 4 + byte;
        if (values.at[i] == 0 || !(live_columns >> column & 1)) continue;
        i32* cell = sums + (bins[i] >> 8 * byte & 255) * 32 + column;
        atomicAdd(cell, values.at[i] >> 16);
        atomicAdd(cell + PLANE, values.at[i] & 0xFFFF);
      }
    }
  }
}

KERNEL(1024) build_histograms(i32 n_buckets, i32 per_part, const Part* parts, const i32* starts,
                              const i32* bucket_rows, const i32* bucket_packed, const i32* packed,
                              i64 n_packed, const u8* tiles, i64 n_rows, i32 width,
                              const Feature* features, i32 first_feature, i32 end_feature,
                              i32 n_searched, const i64* state, i64* histograms, i64 n_cells) {
  extern __shared__ i32 sums[];
  int plane = blockIdx.z, tile = first_feature / width + blockIdx.y;
  bool upper = plane >= n_searched;
  if (upper && !is_wide(state, true)) return;
  Buckets buckets = {parts, starts};
  i64 total = buckets.start(n_buckets);
  i64 share = greater(LEAST_SHARE, (total + gridDim.x - 1) / gridDim.x);
  i64 at = blockIdx.x * share, end = lesser(at + share, total);
  if (at >= end) return;

  u32 live_columns = 0;
  for (int column = 0; column < 32; column++) {
    int f = tile * width + (column & (width - 1));
    live_columns |= (u32)(first_feature <= f && f < end_feature) << column;
  }
  // In a flush four lanes take two bins of one column, which make one sector of global memory.
  int column = threadIdx.x / 4 % 32, statistic = threadIdx.x % 2;
  bool flushes = live_columns >> column & 1;
  i64 first_cell = flushes ? features[tile * width + (column & (width - 1))].first_cell : 0;
  first_cell -= features[first_feature].first_cell;
  for (int i = threadIdx.x; i < 2 * PLANE; i += blockDim.x) sums[i] = 0;

  int bucket = starts ? lower_bound(starts, 0, n_buckets, (i32)at + 1) - 1 : 0;
  while (at < end) {
    while (buckets.start(bucket + 1) <= at) bucket++;
    i64 stop = lesser(lesser(end, at + FLUSH_ROWS), buckets.start(bucket + 1));
    Part part = parts[bucket / per_part];
    const i32* by_row = packed + plane * n_packed + part.start;
    i64 shift = starts ? 0 : part.begin - buckets.start(bucket);
    Entries entries = {starts ? bucket_rows : nullptr,
                       starts && plane == 0 ? bucket_packed : by_row, starts && plane > 0,
                       (i32)(at + shift), (i32)(stop + shift)};
    __syncthreads();
    accumulate(entries, tiles + tile * n_rows * width, width, live_columns, sums);
    __syncthreads();
    for (int bin = threadIdx.x / 128 * 2 + threadIdx.x / 2 % 2; flushes && bin < 256;
         bin += blockDim.x / 64) {
      i32* cell = sums + statistic * PLANE + bin * 32 + column;
      if (*cell == 0) continue;
      i64 place = (bucket * n_cells + first_cell + bin) * n_searched + plane % n_searched;
      add_atomically(histograms + place * 2 + statistic, *cell * (upper ? 1LL << 15 : 1));
      *cell = 0;
    }
    at = stop;
  }
}
