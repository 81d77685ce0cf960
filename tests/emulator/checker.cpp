// Sees every load, store and atomic of a kernel. Checks bounds, alignment, races and unset shared
// memory, and counts sectors and bank conflicts.
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "runtime.h"

namespace {

enum Access { LOAD, STORE, ATOMIC };
constexpr uint32_t SEVERAL = ~0u;

struct Visit { uint32_t interval, thread; };
struct History { Visit by[3]; };  // of one item, by Access

struct Range {
  size_t start = 0, size = 0;
  bool holds(size_t address, size_t bytes) const {
    return address >= start && address + bytes <= start + size;
  }
};

Range shared_memory, unused_dynamic_memory, constants;
std::vector<History> shared_history;  // by byte; entries of earlier blocks are simply stale
std::vector<History*> global_history;  // by buffer, then by item

// The n-th executions of an instruction by the lanes of a warp form one request.
struct Request {
  bool shared, atomic;
  std::vector<size_t> places;  // sectors, or shared words
};
std::unordered_map<size_t, unsigned> executions;  // by (instruction, thread)
std::map<std::tuple<void*, unsigned, unsigned>, Request> requests;

void note_request(void* instruction, bool shared, Access access, size_t address, size_t bytes) {
  unsigned nth = executions[(size_t)instruction << 10 | now.thread]++;
  Request& request = requests[{instruction, now.thread / 32, nth}];
  request.shared = shared;
  request.atomic = access == ATOMIC;
  size_t unit = shared ? 4 : 32;
  for (size_t place = address / unit; place <= (address + bytes - 1) / unit; place++) {
    request.places.push_back(place);
  }
}

void count_request(Request& request) {
  std::vector<size_t>& places = request.places;
  if (request.shared) {  // atomics on one word take turns too
    unsigned by_bank[32] = {};
    for (size_t word : places) by_bank[word % 32]++;
    now.launch->bank_conflicts += *std::max_element(by_bank, by_bank + 32) - 1;
    return;
  }
  std::sort(places.begin(), places.end());
  size_t distinct = std::unique(places.begin(), places.end()) - places.begin();
  (request.atomic ? now.launch->atomic_sectors : now.launch->sectors) += distinct;
}

// Nothing orders two blocks, or two threads of a block between the same barriers.
bool unordered(Visit visit, bool shared) {
  if (visit.interval == now.interval) return visit.thread != now.thread;
  return !shared && visit.interval && visit.interval < now.first_interval_of_block;
}

void check_history(History& history, bool shared, Access access, void* instruction) {
  if (shared && access != STORE && history.by[STORE].interval < now.first_interval_of_block) {
    fail("use of unset shared memory", instruction);
  }
  for (Access earlier : {LOAD, STORE, ATOMIC}) {
    if ((earlier != access || access == STORE) && unordered(history.by[earlier], shared)) {
      fail(shared ? "race in shared memory" : "race in global memory", instruction);
    }
  }
  Visit& last = history.by[access];
  if (unordered(last, shared)) last.thread = SEVERAL;
  else last = {now.interval, now.thread};
}

void check(void* pointer, size_t bytes, size_t alignment, Access access, void* instruction) {
  size_t address = (size_t)pointer;
  if (address - (size_t)now.stack < STACK_BYTES) return;
  if (address & (alignment - 1)) fail("misaligned access", instruction);
  Launch& launch = *now.launch;
  if (shared_memory.holds(address, bytes)) {
    if (unused_dynamic_memory.holds(address + bytes - 1, 1))
      fail("out of bounds in shared memory", instruction);
    for (size_t i = 0; i < bytes; i += std::min<size_t>(alignment, 4)) {
      check_history(shared_history[address - shared_memory.start + i], true, access, instruction);
    }
    launch.shared_atomics += access == ATOMIC;
    if (launch.count_traffic && access == ATOMIC)
      note_request(instruction, true, access, address, bytes);
    return;
  }
  // The buffers are in order of address, and do not overlap.
  auto is_after = [](size_t place, const Buffer& buffer) { return place < buffer.start; };
  const Buffer* end = launch.buffers + launch.n_buffers;
  int b = std::upper_bound(launch.buffers, end, address, is_after) - launch.buffers - 1;
  if (b >= 0 && Range{launch.buffers[b].start, launch.buffers[b].size}.holds(address, bytes)) {
    const Buffer& buffer = launch.buffers[b];
    if (!buffer.is_writable && access != LOAD) fail("write to a const array", instruction);
    for (size_t i = 0; buffer.is_writable && i < bytes; i += buffer.item_size) {
      History& history = global_history[b][(address - buffer.start + i) / buffer.item_size];
      check_history(history, false, access, instruction);
    }
    launch.global_atomics += access == ATOMIC;
    if (launch.count_traffic) note_request(instruction, false, access, address, bytes);
    return;
  }
  if (access != LOAD || !constants.holds(address, bytes)) fail("out of bounds", instruction);
}

// Finds the kernel's library by its thread-local block.
int find_library(dl_phdr_info* library, size_t, void*) {
  Range block, image = {library->dlpi_addr, 0};
  for (int i = 0; i < library->dlpi_phnum; i++) {
    const auto& header = library->dlpi_phdr[i];
    if (header.p_type == PT_TLS) block = {(size_t)library->dlpi_tls_data, header.p_memsz};
    if (header.p_type == PT_LOAD) image.size = header.p_vaddr + header.p_memsz;
  }
  if (!block.holds((size_t)now.launch->dynamic_memory, 1)) return 0;
  shared_memory = block;
  constants = image;
  return 1;
}

}  // namespace

void begin_checks() {
  const Launch& launch = *now.launch;
  dl_iterate_phdr(find_library, nullptr);
  unused_dynamic_memory = {(size_t)launch.dynamic_memory + launch.dynamic_size,
                           launch.dynamic_capacity - launch.dynamic_size};
  shared_history.resize(std::max(shared_history.size(), shared_memory.size));
  for (const Buffer* buffer = launch.buffers; buffer < launch.buffers + launch.n_buffers;
       buffer++) {
    size_t items = buffer->is_writable ? buffer->size / buffer->item_size : 0;
    global_history.push_back((History*)calloc(items, sizeof(History)));
  }
}

void begin_block_checks() { executions.clear(); }

void end_block_checks() {
  for (auto& entry : requests) count_request(entry.second);
  requests.clear();
}

void end_checks() {
  for (History* history : global_history) free(history);
  global_history.clear();
}

// The names that g++ calls from instrumented code.
#define CALLER __builtin_return_address(0)
#define SIZED_HOOKS(bytes)                                                           \
  void __tsan_read##bytes(void* at) { check(at, bytes, bytes, LOAD, CALLER); } \
  void __tsan_write##bytes(void* at) { check(at, bytes, bytes, STORE, CALLER); }
#define UNDEFINED(name, message) \
  void __ubsan_handle_##name() { fail(message, CALLER); }

extern "C" {
SIZED_HOOKS(1)
SIZED_HOOKS(2)
SIZED_HOOKS(4)
SIZED_HOOKS(8)
SIZED_HOOKS(16)
void __tsan_init() {}
void __tsan_read_range(void* at, size_t bytes) { check(at, bytes, 1, LOAD, CALLER); }
void __tsan_write_range(void* at, size_t bytes) { check(at, bytes, 1, STORE, CALLER); }
void check_atomic(void* at, size_t bytes, void* instruction) {
  check(at, bytes, bytes, ATOMIC, instruction);
}
void check_relaxed_load(const void* at, size_t bytes, void* instruction) {
  check((void*)at, bytes, bytes, ATOMIC, instruction);
  now.launch->global_atomics--;  // it may race as an atomic may, but is none
}
UNDEFINED(out_of_bounds, "array index out of bounds")
UNDEFINED(add_overflow, "signed overflow")
UNDEFINED(sub_overflow, "signed overflow")
UNDEFINED(mul_overflow, "signed overflow")
UNDEFINED(negate_overflow, "signed overflow")
UNDEFINED(divrem_overflow, "division by zero")
UNDEFINED(shift_out_of_bounds, "shift out of range")
UNDEFINED(float_cast_overflow, "float out of an integer's range")
}
