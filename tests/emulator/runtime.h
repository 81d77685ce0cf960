// Between the scheduler and the checker.
#pragma once
#include <cstdint>

#include "launch.h"

// Where execution stands. Barriers and new blocks each begin an interval.
struct Position {
  Launch* launch;
  Index block;
  unsigned thread;
  uint32_t interval, first_interval_of_block;
  const char* stack;
};
extern Position now;
constexpr size_t STACK_BYTES = 48 * 1024 + 192;  // not a power of two, to spread cache sets

// Ends the launch. `instruction` may be null.
[[noreturn]] void fail(const char* message, void* instruction);

void begin_checks();
void begin_block_checks();
void end_block_checks();
void end_checks();
