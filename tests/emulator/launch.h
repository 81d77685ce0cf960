// What Python, a compiled kernel file and the emulator's runtime share.
#pragma once

typedef decltype(sizeof 0) size_t;
typedef unsigned long long Word;

struct Parameter {
  int size;  // of the value or of what it points to
  int is_real, is_pointer, is_writable;
};

struct Entry {
  void (*run)(const Word* arguments);
  int n_parameters;
  const Parameter* parameters;
};

struct Buffer { size_t start, size, item_size, is_writable; };

struct Index { unsigned x, y, z; };

struct Launch {
  void (*run)(const Word* arguments);
  const Word* arguments;
  Index grid;
  unsigned n_threads;
  char* dynamic_memory;
  size_t dynamic_size, dynamic_capacity;
  const Buffer* buffers;
  int n_buffers, count_traffic;
  Word seed;
  // Results. Sectors are 32 bytes, counted for each request of a warp. Bank conflicts are the
  // extra passes that requests of shared atomics need.
  Word sectors, atomic_sectors, shared_atomics, global_atomics, bank_conflicts;
  size_t fault_offset;
  char fault[200];
};

extern "C" {
enum Coordinate { THREAD, BLOCK, BLOCK_SIZE, GRID_SIZE };
__attribute__((const)) unsigned coordinate(Coordinate which, int axis);
void wait_at_barrier(int line);
constexpr int EVERY_LANE = -1;  // as a source: a bit from each lane
Word exchange_in_warp(unsigned mask, Word value, int source_lane);
void check_atomic(void* address, size_t size, void* instruction);
void check_relaxed_load(const void* address, size_t size, void* instruction);
}
