// Gather the rows of the nodes whose histograms are built: one bucket for each (segment, node).
// Sums are integers, so the order within a bucket does not matter.
#include "backends/cuda/shapes.py"
#include "nodes.cuh"
#include "reduce.cuh"

constexpr int QUADS = SCATTER_CHUNK / STAGED_BUCKETS / 4;  // for each thread

DEVICE i32 bucket_size(const Nodes& nodes, int depth, int segment, int bucket) {
  int node = built_node(nodes, depth, segment, bucket);
  return nodes.own_counts[count_at(nodes, depth, segment, node)];
}

// Where the calling thread's bucket begins, in the segment of this layer of the grid.
// Every block works it out, which is cheaper than a launch; the first of a layer writes it down.
DEVICE i32 find_start(const Nodes& nodes, const Buckets& buckets, int depth) {
  int segment = blockIdx.y, mine = threadIdx.x, per_segment = buckets_at_depth(nodes, depth);
  i32 earlier = 0, size = mine < per_segment ? bucket_size(nodes, depth, segment, mine) : 0;
  for (int p = 0; mine < per_segment && p < segment; p++) {
    earlier += bucket_size(nodes, depth, p, mine);
  }
  i32 end = scan_block(earlier, per_segment).total;
  end += scan_block(size, per_segment).through;
  if (blockIdx.x == 0 && mine < per_segment) buckets.starts[segment * per_segment + mine + 1] = end;
  return end - size;
}

// By a warp: give each taken row of its lanes a place in its bucket, as bucket << 16 | rank.
// `places` comes with each row's bucket, or -1, which stays.
DEVICE void take_places(i32 (&places)[4 * QUADS], int n_buckets, i32* sizes) {
  if (n_buckets > 2) {
#pragma unroll
    for (i32& place : places) {
      if (place >= 0) place = place << 16 | atomicAdd(sizes + place, 1);
    }
    return;
  }
  // Atomics on so few counts would take turns. One scan counts the warp's rows, 16 bits a bucket.
  u32 own = 0, reserved = 0;
#pragma unroll
  for (i32 place : places) own += place < 0 ? 0 : 1 << 16 * place;
  u32 through = scan_warp(own);
  if (threadIdx.x % 32 == 31) {
    reserved = atomicAdd(sizes, (i32)(through & 0xFFFF));
    if (n_buckets == 2) reserved |= atomicAdd(sizes + 1, (i32)(through >> 16)) << 16;
  }
  u32 ranks = __shfl_sync(WHOLE_WARP, reserved, 31) + through - own;
#pragma unroll
  for (i32& place : places) {
    bool is_second = place > 0;
    u32 step = place < 0 ? 0 : is_second ? 1 << 16 : 1;
    place = is_second ? 1 << 16 | ranks >> 16 : place | (ranks & 0xFFFF);
    ranks += step;
  }
}

// A layer of the grid owns a segment, and a block SCATTER_CHUNK rows at a time. It sorts them by
// bucket in shared memory, so that it reserves space once for each bucket and writes whole sectors.
RESIDENT_KERNEL(STAGED_BUCKETS, 2) scatter_staged(Nodes nodes, FixedPointGradients quantized,
                                                  Buckets buckets, i32 depth) {
  __shared__ i32 staged_rows[SCATTER_CHUNK];  // bucket << 16 | the row's place in the chunk
  __shared__ i32 staged_values[SCATTER_CHUNK], n_staged;
  __shared__ u16 wanted[STAGED_BUCKETS];
  __shared__ i32 sizes[STAGED_BUCKETS], local[STAGED_BUCKETS], shift[STAGED_BUCKETS];
  Segment segment = nodes.segments[blockIdx.y];
  i32 begin = segment.begin, end = segment.end, per_segment = buckets_at_depth(nodes, depth);
  int mine = threadIdx.x;  // the bucket that this thread looks after
  i32 start = find_start(nodes, buckets, depth);
  if (mine < per_segment) {
    wanted[mine] = built_node(nodes, depth, blockIdx.y, mine);
    sizes[mine] = 0;
  }
  for (i32 base = begin / 32 * 32 + blockIdx.x * SCATTER_CHUNK; base < end;
       base += gridDim.x * SCATTER_CHUNK) {
    __syncthreads();  // the last chunk has left, and the tables are set
    if (mine == 0) n_staged = 0;
    i32 places[4 * QUADS];  // bucket << 16 | rank within it, or -1
    Quad<i32> values[QUADS];
    Quad<leaf_t> at[QUADS];
#pragma unroll
    for (int q = 0; q < QUADS; q++) {
      i32 row = base + (q * STAGED_BUCKETS + threadIdx.x) * 4;
      at[q] = {};
      if (row < end) {
        at[q] = quad_at(nodes.leaves, row / 4);
        values[q] = quad_at(quantized.values + segment.start, row / 4);
      }
    }
#pragma unroll
    for (int q = 0; q < QUADS; q++) {
      i32 row = base + (q * STAGED_BUCKETS + threadIdx.x) * 4;
#pragma unroll
      for (int j = 0; j < 4; j++) {
        int node = at[q].at[j], bucket = node & (per_segment - 1);
        bool is_inside = (u32)(row + j - begin) < (u32)(end - begin);
        places[4 * q + j] = is_inside & (wanted[bucket] == node) ? bucket : -1;
      }
    }
    take_places(places, per_segment, sizes);
    __syncthreads();
    if (mine < per_segment && sizes[mine]) {
      i32* cursor = nodes.cursors + count_at(nodes, depth, blockIdx.y, mine);
      local[mine] = atomicAdd(&n_staged, sizes[mine]);
      shift[mine] = start + atomicAdd(cursor, sizes[mine]) - local[mine];
      sizes[mine] = 0;
    }
    __syncthreads();
#pragma unroll
    for (int q = 0; q < QUADS; q++) {
#pragma unroll
      for (int j = 0; j < 4; j++) {
        i32 found = places[4 * q + j];
        if (found < 0) continue;
        int bucket = found >> 16, place = local[bucket] + (found & 0xFFFF);
        staged_rows[place] = bucket << 16 | ((q * STAGED_BUCKETS + threadIdx.x) * 4 + j);
        staged_values[place] = values[q].at[j];
      }
    }
    __syncthreads();
    IN_BLOCK(place, n_staged) {
      i32 staged = staged_rows[place], entry = place + shift[staged >> 16];
      buckets.rows[entry] = base + (staged & 0xFFFF);
      buckets.values[entry] = staged_values[place];
    }
  }
}

// For more than STAGED_BUCKETS. One block, in which a thread owns a range of buckets.
KERNEL(256) plan_buckets(Nodes nodes, Buckets buckets, i32 depth) {
  int per_segment = buckets_at_depth(nodes, depth), piece = nodes.n_segments * per_segment / 256;
  int first = threadIdx.x * piece;
  i32 mine = 0;
  for (int b = first; b < first + piece; b++) {
    mine += bucket_size(nodes, depth, b / per_segment, b % per_segment);
  }
  i32 end = scan_block(mine, 256).through - mine;
  for (int b = first; b < first + piece; b++) {
    end += bucket_size(nodes, depth, b / per_segment, b % per_segment);
    buckets.starts[b + 1] = end;
  }
}

// With so many buckets, a chunk has too few rows of each to gain from staging.
// A layer of the grid owns a segment, and a thread a row.
KERNEL(256) scatter_direct(Nodes nodes, FixedPointGradients quantized, Buckets buckets, i32 depth) {
  Segment segment = nodes.segments[blockIdx.y];
  int per_segment = buckets_at_depth(nodes, depth);
  FOR_ROWS(i, segment.end - segment.begin) {
    i32 row = segment.begin + i, node = nodes.leaves[row], bucket = node & (per_segment - 1);
    if (built_node(nodes, depth, blockIdx.y, bucket) != node) continue;
    i32 entry = buckets.starts[blockIdx.y * per_segment + bucket] +
                atomicAdd(nodes.cursors + count_at(nodes, depth, blockIdx.y, bucket), 1);
    buckets.rows[entry] = row;
    buckets.values[entry] = quantized.values[segment.start + row];
  }
}
