// Runs blocks one after another, and a block's threads as fibers, all in shuffled order.
#include <dlfcn.h>
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <random>
#include <vector>
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "runtime.h"

Position now;

namespace {

struct Fiber {
  jmp_buf resume;
  bool started = false;
  Word offered, received;  // in a warp exchange
  int source_lane;
};

constexpr unsigned MOST_THREADS = 1024;
Fiber fibers[MOST_THREADS];
char stacks[MOST_THREADS][STACK_BYTES];
jmp_buf scheduler;
std::minstd_rand shuffler;
std::vector<unsigned> runnable;
unsigned n_finished, n_at_barrier, n_exchanging[MOST_THREADS / 32];
int barrier_line;

// swapcontext makes a system call each time, so it only ever starts a fiber.
void suspend() {
  if (!_setjmp(fibers[now.thread].resume)) _longjmp(scheduler, 1);
}

void fiber_main() {
  while (true) {
    now.launch->run(now.launch->arguments);
    n_finished++;
    suspend();
  }
}

void resume(unsigned thread) {
  now.thread = thread;
  now.stack = stacks[thread];
  if (_setjmp(scheduler)) return;
  if (fibers[thread].started) _longjmp(fibers[thread].resume, 1);
  fibers[thread].started = true;
  static ucontext_t fresh;
  getcontext(&fresh);
  fresh.uc_stack.ss_sp = stacks[thread];
  fresh.uc_stack.ss_size = STACK_BYTES;
  makecontext(&fresh, fiber_main, 0);
  setcontext(&fresh);
}

// The last to wake run first, so a warp can get far ahead of the others.
void wake(unsigned first, unsigned count) {
  for (unsigned i = 0; i < count; i++) runnable.push_back(first + i);
  std::shuffle(runnable.end() - count, runnable.end(), shuffler);
}

void run_block(Launch& launch) {
  now.first_interval_of_block = ++now.interval;
  n_finished = n_at_barrier = 0;
  std::fill(std::begin(n_exchanging), std::end(n_exchanging), 0);
  begin_block_checks();
  runnable.clear();
  wake(0, launch.n_threads);
  while (!runnable.empty() && !launch.fault[0]) {
    unsigned thread = runnable.back();
    runnable.pop_back();
    resume(thread);
  }
  if (!launch.fault[0] && n_finished < launch.n_threads) {
    snprintf(
        launch.fault, sizeof launch.fault,
        "divergence: %u threads finished, %u wait at the barrier of line %d, the rest in a shuffle",
        n_finished, n_at_barrier, barrier_line);
  }
  end_block_checks();
}

// CuPy compiles with -ftz=true. On x86 this flushes float64 denormals too, which a GPU does not.
struct FlushDenormals {
#if defined(__x86_64__)
  unsigned before = _mm_getcsr();
  FlushDenormals() { _mm_setcsr(before | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(before); }
#endif
};

}  // namespace

void fail(const char* message, void* instruction) {
  Launch& launch = *now.launch;
  snprintf(launch.fault, sizeof launch.fault, "%s, in thread %u of block (%u, %u, %u)", message,
           now.thread, now.block.x, now.block.y, now.block.z);
  Dl_info library;
  if (instruction && dladdr(instruction, &library)) {
    launch.fault_offset = (char*)instruction - (char*)library.dli_fbase - 1;
  }
  _longjmp(scheduler, 1);
}

extern "C" unsigned coordinate(Coordinate which, int axis) {
  if (which == THREAD) return axis ? 0 : now.thread;
  if (which == BLOCK_SIZE) return axis ? 1 : now.launch->n_threads;
  const Index& index = which == BLOCK ? now.block : now.launch->grid;
  return axis == 0 ? index.x : axis == 1 ? index.y : index.z;
}

extern "C" void wait_at_barrier(int line) {
  if (n_at_barrier && line != barrier_line) {
    fail("divergence: threads wait at different barriers", __builtin_return_address(0));
  }
  barrier_line = line;
  if (++n_at_barrier == now.launch->n_threads) {
    n_at_barrier = 0;
    now.interval++;
    wake(0, now.launch->n_threads);
  }
  suspend();
}

extern "C" Word exchange_in_warp(unsigned mask, Word value, int source_lane) {
  if (mask != ~0u) fail("only shuffles of a whole warp are emulated", __builtin_return_address(0));
  unsigned warp = now.thread / 32;
  Fiber &me = fibers[now.thread], *lanes = fibers + 32 * warp;
  me.offered = value;
  me.source_lane = source_lane % 32;
  if (++n_exchanging[warp] == 32) {
    n_exchanging[warp] = 0;
    Word votes = 0;
    for (int lane = 0; lane < 32; lane++) votes |= (lanes[lane].offered & 1) << lane;
    for (int lane = 0; lane < 32; lane++) {
      int source = lanes[lane].source_lane;
      lanes[lane].received = source == EVERY_LANE ? votes : lanes[source].offered;
    }
    wake(32 * warp, 32);
  }
  suspend();
  return me.received;
}

extern "C" void run_launch(Launch* launch) {
  now.launch = launch;
  shuffler.seed(launch->seed + 1);
  Index grid = launch->grid;
  std::vector<size_t> blocks((size_t)grid.x * grid.y * grid.z);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::shuffle(blocks.begin(), blocks.end(), shuffler);
  begin_checks();
  [[maybe_unused]] FlushDenormals flushing;
  for (size_t block : blocks) {
    now.block = {unsigned(block % grid.x), unsigned(block / grid.x % grid.y),
                 unsigned(block / grid.x / grid.y)};
    run_block(*launch);
    if (!launch->fault[0]) continue;
    for (Fiber& fiber : fibers) fiber.started = false;  // they stand in the middle of the kernel
    break;
  }
  end_checks();
}
