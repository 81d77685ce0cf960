// Gather the rows of the nodes whose histograms are built: one bucket for each (part, node).
// Sums are integers, so the order within a bucket does not matter.
// tally, counts: (parts, n_nodes). starts, cursors: by part * per_part + bucket.
#include "scales.cuh"

constexpr int THREADS = 512;
constexpr int QUADS = 2;  // for each thread
constexpr int CHUNK = THREADS * QUADS * 4;
constexpr int STAGED_BUCKETS = 512;

// One block; a thread owns a run of buckets. Takes the counts that `partition` left in `tally`.
KERNEL(256) plan_buckets(i32 level, i32 subtracts, i32 n_parts, i32 per_part, i32 n_nodes,
                         i32* tally, i32* counts, i32* starts, i32* cursors) {
  __shared__ i32 totals[256];
  int n_buckets = n_parts * per_part, share = (n_buckets + 255) / 256;
  int first = threadIdx.x * share, last = lesser(first + share, n_buckets);
  i32 mine = 0;
  for (int b = first; b < last; b++) {
    int base = b / per_part * n_nodes;
    for (int node = b % per_part; node < 1 << level; node += per_part) {
      counts[base + node] = tally[base + node];
      tally[base + node] = 0;
    }
    mine += counts[base + built_node(counts + base, b % per_part, level, subtracts)];
  }
  totals[threadIdx.x] = mine;
  __syncthreads();
  if (first >= last) return;
  i32 at = 0;
  for (u32 before = 0; before < threadIdx.x; before++) at += totals[before];
  for (int b = first; b < last; b++) {
    int base = b / per_part * n_nodes;
    starts[b] = cursors[b] = at;
    at += counts[base + built_node(counts + base, b % per_part, level, subtracts)];
  }
  if (last == n_buckets) starts[n_buckets] = at;
}

// A layer of the grid owns a part, and a block CHUNK rows at a time. It sorts them by bucket in
// shared memory, so that it reserves space once for each bucket and writes whole sectors.
KERNEL(THREADS) scatter_staged(i32 level, i32 subtracts, i32 per_part, i32 n_nodes,
                               const Part* parts, const i32* counts, const leaf_t* leaves,
                               const i32* packed, i32* cursors, i32* bucket_rows,
                               i32* bucket_packed) {
  __shared__ i32 staged_rows[CHUNK], staged_packed[CHUNK], n_staged;
  __shared__ u16 staged_bucket[CHUNK], wanted[STAGED_BUCKETS];
  __shared__ i32 sizes[STAGED_BUCKETS], local[STAGED_BUCKETS], shift[STAGED_BUCKETS];
  Part part = parts[blockIdx.y];
  int mine = threadIdx.x;  // the bucket that this thread looks after
  if (mine < per_part) {
    wanted[mine] = built_node(counts + blockIdx.y * n_nodes, mine, level, subtracts);
    sizes[mine] = 0;
  }
  for (i64 base = part.begin / 32 * 32 + (i64)blockIdx.x * CHUNK; base < part.end;
       base += (i64)gridDim.x * CHUNK) {
    __syncthreads();  // the last chunk has left, and the tables are set
    if (mine == 0) n_staged = 0;
    i32 places[QUADS][4];  // bucket << 16 | rank within it, or -1
    Quad<i32> values[QUADS];
#pragma unroll
    for (int q = 0; q < QUADS; q++) {
      i64 row = base + (q * THREADS + threadIdx.x) * 4;
      Quad<leaf_t> nodes = {};
      if (row < part.end) {
        nodes = *(const Quad<leaf_t>*)(leaves + row);
        values[q] = *(const Quad<i32>*)(packed + part.start + row);
      }
#pragma unroll
      for (int j = 0; j < 4; j++) {
        int bucket = nodes.at[j] & (per_part - 1);
        bool taken = part.begin <= row + j && row + j < part.end && wanted[bucket] == nodes.at[j];
        places[q][j] = taken ? bucket << 16 | atomicAdd(sizes + bucket, 1) : -1;
      }
    }
    __syncthreads();
    if (mine < per_part && sizes[mine]) {
      local[mine] = atomicAdd(&n_staged, sizes[mine]);
      shift[mine] = atomicAdd(cursors + blockIdx.y * per_part + mine, sizes[mine]) - local[mine];
      sizes[mine] = 0;
    }
    __syncthreads();
#pragma unroll
    for (int q = 0; q < QUADS; q++) {
#pragma unroll
      for (int j = 0; j < 4; j++) {
        if (places[q][j] < 0) continue;
        int bucket = places[q][j] >> 16, at = local[bucket] + (places[q][j] & 0xFFFF);
        staged_rows[at] = base + (q * THREADS + threadIdx.x) * 4 + j;
        staged_packed[at] = values[q].at[j];
        staged_bucket[at] = bucket;
      }
    }
    __syncthreads();
    for (int at = threadIdx.x; at < n_staged; at += THREADS) {
      i32 entry = at + shift[staged_bucket[at]];
      bucket_rows[entry] = staged_rows[at];
      bucket_packed[entry] = staged_packed[at];
    }
  }
}

// For more than STAGED_BUCKETS, where a chunk has too few rows of each to gain from staging.
KERNEL(256) scatter_direct(i32 level, i32 subtracts, i32 per_part, i32 n_nodes, const Part* parts,
                           const i32* counts, const leaf_t* leaves, const i32* packed, i32* cursors,
                           i32* bucket_rows, i32* bucket_packed) {
  Part part = parts[blockIdx.y];
  FOR_EACH(i, part.end - part.begin) {
    i64 row = part.begin + i;
    int bucket = leaves[row] & (per_part - 1);
    if (built_node(counts + blockIdx.y * n_nodes, bucket, level, subtracts) != leaves[row])
      continue;
    i32 entry = atomicAdd(cursors + blockIdx.y * per_part + bucket, 1);
    bucket_rows[entry] = row;
    bucket_packed[entry] = packed[part.start + row];
  }
}
