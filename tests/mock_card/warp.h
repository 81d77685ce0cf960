// What a PTX instruction can see: a warp's registers, and the memory of a launch.
#include <algorithm>
#include <array>
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <limits>
#include <map>
#include <string>
#include <utility>
#include <vector>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;
using f32 = float;
using f64 = double;

constexpr int WARP_SIZE = 32;
using Lanes = u32;  // a bit for each thread of a warp
constexpr Lanes ALL_LANES = ~0u;

#define FOR_LANES(lane, lanes) \
    for (u32 left_ = (lanes), lane; left_ && (lane = __builtin_ctz(left_), true); left_ &= left_ - 1)

// A value narrower than 64 bits is stored extended, as its type says, and truncated when read.
struct alignas(64) Register {
    u64 lanes[WARP_SIZE];
};

struct Fault {
    const char* what;
};

// interpreter.py mirrors the enums and structs from here to Launch.
enum Flow : s32 { NEXT, BRANCH, EXIT, BLOCK_BARRIER, WARP_BARRIER, UNKNOWN };
enum Space : s32 { GENERIC, GLOBAL, SHARED, LOCAL, PARAM };
enum Rounding : s32 { NEAREST, TOWARD_ZERO, DOWNWARD, UPWARD };

struct Warp;
struct Instruction;
using Handler = void (*)(Warp&, const Instruction&, Lanes);

struct Instruction {
    Handler handler;
    s64 offset;  // added to an address; or the instruction that a branch goes to
    Flow flow;
    s32 guard;  // the predicate that chooses the lanes, if is_guarded
    bool is_guarded, guard_is_negated, flushes_denormals;
    Space space;
    Rounding rounding;
    s32 n_operands;
    s32 operands[10];  // register i is i, and constant i is ~i
};

struct Region {
    u64 start, size;

    bool holds(u64 address, u64 n_bytes) const {
        return address - start < size && address - start + n_bytes <= size;
    }
};

struct Launch {
    const Instruction* code;
    const Register* constants;
    u32 n_registers, local_bytes, shared_bytes;
    u32 grid[3], block[3];
    u32 order;  // bit 0 reverses the order of blocks, and bit 1 that of warps
    Region global, parameters;
    u32 fault_place;  // the instruction
    char fault[200];
};

// Lanes that are at the same instruction.
struct Path {
    u32 place;
    Lanes lanes;
    bool is_waiting;
};

struct Warp {
    const Launch* launch;
    Register* registers;
    Region shared, local;  // `local` holds that of all the warp's threads
    Lanes living;
    std::vector<Path> paths;

    const u64* in(s32 operand) const {
        return operand < 0 ? launch->constants[~operand].lanes : registers[operand].lanes;
    }
    u64* out(s32 operand) { return registers[operand].lanes; }
};
