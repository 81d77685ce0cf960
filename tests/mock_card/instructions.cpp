// What each PTX instruction does, by the names that decoding.py gives them. The first operand is
// the result. Arithmetic is PTX's own: shifts clamp, conversions saturate, and .ftz flushes.

static std::map<std::string, Handler> handlers;

template <class T>
static std::string type_name() {
    if (std::is_same_v<T, bool>) return ".pred";
    const char* kind = std::is_floating_point_v<T> ? ".f" : std::is_signed_v<T> ? ".s" : ".u";
    return kind + std::to_string(8 * sizeof(T));
}

template <class T>
constexpr u32 BITS = 8 * sizeof(T);

// For work in which no lane reads what another writes, so that a whole warp's can be vectorised.
template <class Work>
[[gnu::always_inline]] static inline void for_each(Lanes lanes, Work work) {
    if (lanes == ALL_LANES) {
#pragma GCC ivdep
        for (int lane = 0; lane < WARP_SIZE; lane++) work(lane);
    } else {
        FOR_LANES(lane, lanes) work(lane);
    }
}

// The members whose value is `wanted`.
template <class T>
static Lanes equal_to(T wanted, const u64* values, Lanes members) {
    u64 found = 0;
    for (u64 lane = 0; lane < WARP_SIZE; lane++) found |= u64(T(values[lane]) == wanted) << lane;
    return found & members;
}

// ---- Instructions in which each lane works alone, on registers ----

static u32 flushed(u32 bits, bool flushes) {
    return flushes && !(bits & 0x7f800000) ? bits & 0x80000000 : bits;
}

template <class T>
static T from_bits(u64 bits, bool flushes) {
    if constexpr (std::is_same_v<T, f32>) return std::bit_cast<f32>(flushed(bits, flushes));
    else if constexpr (std::is_same_v<T, f64>) return std::bit_cast<f64>(bits);
    else return T(bits);
}

template <class T>
static u64 to_bits(T value, bool flushes) {
    if constexpr (std::is_same_v<T, f32>)  // a card has one float32 NaN
        return value != value ? 0x7fffffff : flushed(std::bit_cast<u32>(value), flushes);
    else if constexpr (std::is_same_v<T, f64>) return std::bit_cast<u64>(value);
    else return u64(value);
}

template <class Function, class Out, class... In, size_t... Index>
static void each_lane(Warp& warp, const Instruction& instruction, Lanes lanes,
                      std::index_sequence<Index...>) {
    u64* result = warp.out(instruction.operands[0]);
    const u64* inputs[] = {warp.in(instruction.operands[Index + 1])...};
    const bool flushes = instruction.flushes_denormals;
    for_each(lanes, [&](int lane) {
        const Out value = Function{}(from_bits<In>(inputs[Index][lane], flushes)...);
        result[lane] = to_bits(value, flushes);
    });
}

template <class Function, class Out, class... In>
static Handler lane_handler(Out (Function::*)(In...) const) {
    return [](Warp& warp, const Instruction& instruction, Lanes lanes) {
        each_lane<Function, Out, In...>(warp, instruction, lanes, std::index_sequence_for<In...>{});
    };
}

// The lambda's own types say how the operands are read and the result is written.
template <class T, class Function>
static void define(const char* name, Function) {
    handlers[name + type_name<T>()] = lane_handler(&Function::operator());
}

template <class T>
static void define_logic() {
    define<T>("mov", [](T a) -> T { return a; });
    define<T>("and", [](T a, T b) -> T { return a & b; });
    define<T>("or", [](T a, T b) -> T { return a | b; });
    define<T>("xor", [](T a, T b) -> T { return a ^ b; });
    define<T>("selp", [](T a, T b, bool first) -> T { return first ? a : b; });
}

template <class T>
static void define_comparisons() {
    define<T>("setp.eq", [](T a, T b) { return a == b; });
    define<T>("setp.ne", [](T a, T b) { return a < b || a > b; });
    define<T>("setp.lt", [](T a, T b) { return a < b; });
    define<T>("setp.le", [](T a, T b) { return a <= b; });
    define<T>("setp.gt", [](T a, T b) { return a > b; });
    define<T>("setp.ge", [](T a, T b) { return a >= b; });
}

// Wide is the integer of twice T's size.
template <class T, class Wide>
static void define_integers() {
    define_comparisons<T>();
    define<T>("add", [](T a, T b) -> T { return a + b; });
    define<T>("sub", [](T a, T b) -> T { return a - b; });
    define<T>("mul.lo", [](T a, T b) -> T { return a * b; });
    define<T>("mul.hi", [](T a, T b) -> T { return Wide(a) * b >> BITS<T>; });
    define<T>("mad.lo", [](T a, T b, T c) -> T { return a * b + c; });
    define<T>("mad.hi", [](T a, T b, T c) -> T { return (Wide(a) * b >> BITS<T>) + c; });
    define<T>("min", [](T a, T b) -> T { return a < b ? a : b; });
    define<T>("max", [](T a, T b) -> T { return a > b ? a : b; });
    // A card does not trap on a zero divisor, nor on the quotient that overflows.
    constexpr bool is_signed = std::is_signed_v<T>;
    define<T>("div", [](T a, T b) -> T { return !b ? -1 : is_signed && b == -1 ? -a : a / b; });
    define<T>("rem", [](T a, T b) -> T { return !b ? -1 : is_signed && b == -1 ? 0 : a % b; });
    if constexpr (BITS<T> < 64) {
        define<T>("mul.wide", [](T a, T b) -> Wide { return Wide(a) * b; });
        define<T>("mad.wide", [](T a, T b, Wide c) -> Wide { return Wide(a) * b + c; });
    }
    if constexpr (is_signed) {
        define<T>("neg", [](T a) -> T { return -a; });
        define<T>("abs", [](T a) -> T { return a < 0 ? -a : a; });
        define<T>("shr", [](T a, u32 n) -> T { return a >> std::min(n, BITS<T> - 1); });
    } else {
        define_logic<T>();
        define<T>("not", [](T a) -> T { return ~a; });
        define<T>("shl", [](T a, u32 n) -> T { return n < BITS<T> ? a << n : 0; });
        define<T>("shr", [](T a, u32 n) -> T { return n < BITS<T> ? a >> n : 0; });
    }
}

template <class T>
static void define_bit_fields() {
    using Signed = std::make_signed_t<T>;
    define<T>("popc", [](T a) -> u32 { return std::popcount(a); });
    define<T>("clz", [](T a) -> u32 { return std::countl_zero(a); });
    define<T>("bfind", [](T a) -> u32 { return std::bit_width(a) - 1; });
    define<T>("bfind.shiftamt", [](T a) -> u32 { return a ? std::countl_zero(a) : -1; });
    define<T>("brev", [](T a) -> T {
        T reversed = 0;
        for (u32 bit = 0; bit < BITS<T>; bit++) reversed = reversed << 1 | (a >> bit & 1);
        return reversed;
    });
    static constexpr auto ones = [](u32 n) -> T { return n < BITS<T> ? (T(1) << n) - 1 : ~T(0); };
    define<T>("bfe", [](T a, u8 first, u8 length) -> T {
        return first < BITS<T> ? a >> first & ones(length) : 0;
    });
    define<Signed>("bfe", [](Signed a, u8 first, u8 length) -> Signed {
        const T field = a >> std::min<u32>(first, BITS<T> - 1) & ones(length);
        const bool is_negative = length && a >> std::min<u32>(first + length - 1, BITS<T> - 1) & 1;
        return is_negative ? field | ~ones(length) : field;
    });
    define<T>("bfi", [](T field, T into, u8 first, u8 length) -> T {
        if (first >= BITS<T>) return into;
        const T mask = ones(length) << first;
        return (into & ~mask) | (field << first & mask);
    });
    // decoding.py makes add.cc, addc, sub.cc and subc of these.
    define<T>("carry", [](T a, T b, T in) -> T { return T(a + b) < a || T(a + b + in) < in; });
    define<T>("borrow", [](T a, T b, T in) -> T { return a < b || T(a - b) < in; });
}

static u64 joined(u32 low, u32 high) { return u64(high) << 32 | low; }

static void define_byte_and_word_tricks() {
    define<u32>("shf.l.wrap", [](u32 a, u32 b, u32 n) -> u32 { return joined(a, b) << n % 32 >> 32; });
    define<u32>("shf.r.wrap", [](u32 a, u32 b, u32 n) -> u32 { return joined(a, b) >> n % 32; });
    define<u32>("shf.l.clamp", [](u32 a, u32 b, u32 n) -> u32 {
        return joined(a, b) << std::min(n, 32u) >> 32;
    });
    define<u32>("shf.r.clamp", [](u32 a, u32 b, u32 n) -> u32 {
        return joined(a, b) >> std::min(n, 32u);
    });
    define<u32>("prmt", [](u32 a, u32 b, u32 selectors) -> u32 {
        u32 result = 0;
        for (int place = 0; place < 4; place++) {
            const u32 selector = selectors >> 4 * place;
            const s8 byte = joined(a, b) >> 8 * (selector & 7);
            result |= u32(u8(selector & 8 ? byte >> 7 : byte)) << 8 * place;
        }
        return result;
    });
    define<u32>("lop3", [](u32 a, u32 b, u32 c, u8 truth_table) -> u32 {
        u32 result = 0;
        for (int row = 0; row < 8; row++)
            if (truth_table >> row & 1)
                result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
        return result;
    });
    define<u32>("mul24.lo", [](u32 a, u32 b) -> u32 { return (a & 0xffffff) * (b & 0xffffff); });
    define<s32>("mul24.lo", [](s32 a, s32 b) -> s32 { return (a << 8 >> 8) * (b << 8 >> 8); });
    // mov.b32 d, {a, b} and the like. The type is that of a part.
    define<u8>("pack", [](u8 a, u8 b, u8 c, u8 d) -> u32 { return a | b << 8 | c << 16 | d << 24; });
    define<u16>("pack", [](u16 low, u16 high) -> u32 { return u32(high) << 16 | low; });
    define<u32>("pack", [](u32 low, u32 high) -> u64 { return joined(low, high); });
}

template <class T>
static void define_floats() {
    define_comparisons<T>();
    define<T>("setp.equ", [](T a, T b) { return !(a < b || a > b); });
    define<T>("setp.neu", [](T a, T b) { return a != b; });
    define<T>("setp.ltu", [](T a, T b) { return !(a >= b); });
    define<T>("setp.leu", [](T a, T b) { return !(a > b); });
    define<T>("setp.gtu", [](T a, T b) { return !(a <= b); });
    define<T>("setp.geu", [](T a, T b) { return !(a < b); });
    define<T>("setp.nan", [](T a, T b) { return a != a || b != b; });
    define<T>("setp.num", [](T a, T b) { return a == a && b == b; });
    define<T>("testp.finite", [](T a) { return std::isfinite(a); });
    define<T>("testp.infinite", [](T a) { return std::isinf(a); });
    define<T>("testp.notanumber", [](T a) { return std::isnan(a); });
    define<T>("add", [](T a, T b) { return a + b; });
    define<T>("sub", [](T a, T b) { return a - b; });
    define<T>("mul", [](T a, T b) { return a * b; });
    define<T>("div", [](T a, T b) { return a / b; });
    define<T>("fma", [](T a, T b, T c) { return std::fma(a, b, c); });
    define<T>("rcp", [](T a) { return 1 / a; });
    define<T>("sqrt", [](T a) { return std::sqrt(a); });
    define<T>("neg", [](T a) { return -a; });
    define<T>("abs", [](T a) { return std::abs(a); });
    define<T>("copysign", [](T sign, T size) { return std::copysign(size, sign); });
    define<T>("saturate", [](T a) -> T { return a > 0 ? std::min<T>(a, 1) : 0; });
    // A NaN loses to a number, and -0 is less than +0.
    define<T>("min", [](T a, T b) { return b != b || a < b || (a == b && std::signbit(a)) ? a : b; });
    define<T>("max", [](T a, T b) { return b != b || a > b || (a == b && std::signbit(b)) ? a : b; });
    define<T>("rni", [](T a) { return std::nearbyint(a); });
    define<T>("rzi", [](T a) { return std::trunc(a); });
    define<T>("rmi", [](T a) { return std::floor(a); });
    define<T>("rpi", [](T a) { return std::ceil(a); });
}

template <class To, class From>
static To converted(From value) {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
        using Limits = std::numeric_limits<To>;
        if (value != value) return BITS<From> == 64 || BITS<To> == 64 ? To(1) << (BITS<To> - 1) : 0;
        if (value <= From(Limits::min())) return Limits::min();
        if (value >= From(Limits::max())) return Limits::max();
    }
    return To(value);
}

template <class To, class... From>
static void define_conversions_from() {
    const std::string name = "cvt" + type_name<To>();
    (define<From>(name.c_str(), [](From value) { return converted<To>(value); }), ...);
}

template <class... T>
static void define_conversions() {
    (define_conversions_from<T, T...>(), ...);
}

// ---- Memory. The operands of ld and st begin with the address. ----

static Region region_of(const Warp& warp, Space space, int lane) {
    if (space == SHARED) return warp.shared;
    if (space == PARAM) return warp.launch->parameters;
    const u64 n_bytes = warp.launch->local_bytes;
    return space == LOCAL ? Region{warp.local.start + lane * n_bytes, n_bytes} : warp.launch->global;
}

// Generic and global addresses are the host's own. The others count from their region's start.
template <class T>
static inline T* reach(const Warp& warp, const Instruction& instruction, int lane, u64 base, u64 count) {
    const Space space = instruction.space;
    const u64 n_bytes = count * sizeof(T);
    const Region region = region_of(warp, space, lane);
    u64 address = base + instruction.offset;
    if (space != GENERIC && space != GLOBAL) address = region.start + u32(address);
    if (address & (n_bytes - 1)) throw Fault{"a misaligned address"};
    if (region.holds(address, n_bytes)) return reinterpret_cast<T*>(address);
    if (space == GENERIC)
        for (Space other : {SHARED, LOCAL, PARAM})
            if (region_of(warp, other, lane).holds(address, n_bytes)) return reinterpret_cast<T*>(address);
    throw Fault{"an address out of range"};
}

template <class T, int COUNT>
static void load(Warp& warp, const Instruction& shared_instruction, Lanes lanes) {
    const Instruction instruction = shared_instruction;  // a copy, which no store can change
    const u64* addresses = warp.in(instruction.operands[0]);
    // Most loads are of one address for the whole warp, such as that of a parameter.
    if (instruction.space != LOCAL && equal_to(addresses[0], addresses, lanes) == ALL_LANES) {
        const T* values = reach<T>(warp, instruction, 0, addresses[0], COUNT);
        for (int i = 0; i < COUNT; i++)
            std::fill_n(warp.out(instruction.operands[i + 1]), WARP_SIZE, u64(values[i]));
        return;
    }
    FOR_LANES(lane, lanes) {
        const T* values = reach<T>(warp, instruction, lane, addresses[lane], COUNT);
        for (int i = 0; i < COUNT; i++) warp.out(instruction.operands[i + 1])[lane] = values[i];
    }
}

template <class T, int COUNT>
static void store(Warp& warp, const Instruction& shared_instruction, Lanes lanes) {
    const Instruction instruction = shared_instruction;
    const u64* addresses = warp.in(instruction.operands[0]);
    FOR_LANES(lane, lanes) {
        T* values = reach<T>(warp, instruction, lane, addresses[lane], COUNT);
        for (int i = 0; i < COUNT; i++) values[i] = warp.in(instruction.operands[i + 1])[lane];
    }
}

template <class... T>
static void define_loads_and_stores() {
    auto define_width = [&]<int COUNT>(const std::string& vector) {
        ((handlers["ld" + vector + type_name<T>()] = load<T, COUNT>), ...);
        ((handlers["st" + vector + type_name<T>()] = store<T, COUNT>), ...);
    };
    define_width.template operator()<1>("");
    define_width.template operator()<2>(".v2");
    define_width.template operator()<4>(".v4");
}

// The operands are the address, the old value, and one or two inputs.
template <class T, class Function>
static void define_atomic(const char* name, Function) {
    handlers[name + type_name<T>()] = [](Warp& warp, const Instruction& instruction, Lanes lanes) {
        const u64* addresses = warp.in(instruction.operands[0]);
        u64* olds = warp.out(instruction.operands[1]);
        const u64* firsts = warp.in(instruction.operands[2]);
        const u64* lasts = warp.in(instruction.operands[instruction.n_operands - 1]);
        FOR_LANES(lane, lanes) {
            T* place = reach<T>(warp, instruction, lane, addresses[lane], 1);
            const T old = *place;
            *place = Function{}(old, T(firsts[lane]), T(lasts[lane]));
            olds[lane] = old;
        }
    };
}

// Atomics on floats are left out: their results depend on the order of the threads.
template <class T>
static void define_atomics() {
    define_atomic<T>("atom.add", [](T old, T a, T) { return old + a; });
    define_atomic<T>("atom.min", [](T old, T a, T) { return std::min(old, a); });
    define_atomic<T>("atom.max", [](T old, T a, T) { return std::max(old, a); });
    if constexpr (std::is_unsigned_v<T>) {
        define_atomic<T>("atom.and", [](T old, T a, T) { return old & a; });
        define_atomic<T>("atom.or", [](T old, T a, T) { return old | a; });
        define_atomic<T>("atom.xor", [](T old, T a, T) { return old ^ a; });
        define_atomic<T>("atom.exch", [](T, T a, T) { return a; });
        define_atomic<T>("atom.inc", [](T old, T a, T) { return old >= a ? 0 : old + 1; });
        define_atomic<T>("atom.dec", [](T old, T a, T) { return !old || old > a ? a : old - 1; });
        define_atomic<T>("atom.cas", [](T old, T a, T b) { return old == a ? b : old; });
    }
}

template <int DIRECTION>
static void convert_address(Warp& warp, const Instruction& instruction, Lanes lanes) {
    FOR_LANES(lane, lanes) {
        const u64 start = region_of(warp, instruction.space, lane).start;
        const u64 address = warp.in(instruction.operands[1])[lane];
        warp.out(instruction.operands[0])[lane] = address + DIRECTION * start;
    }
}

// ---- Instructions between the lanes of a warp. The last operand names the lanes that meet. ----

// `Function` gets a lane's value, and those of all the lanes with the mask of its members.
template <class T, class Function>
static void define_collective(const char* name, Function) {
    handlers[name + type_name<T>()] = [](Warp& warp, const Instruction& instruction, Lanes lanes) {
        u64 values[WARP_SIZE];
        std::copy_n(warp.in(instruction.operands[1]), WARP_SIZE, values);
        const u64* members = warp.in(instruction.operands[2]);
        u64* results = warp.out(instruction.operands[0]);
        FOR_LANES(lane, lanes) results[lane] = Function{}(values[lane], values, members[lane] & lanes);
    };
}

template <class T, class Function>
static void define_reduction(const char* name, Function) {
    define_collective<T>(name, [](u64, const u64* values, Lanes members) {
        T total = values[__builtin_ctz(members)];
        FOR_LANES(lane, members & (members - 1)) total = Function{}(total, T(values[lane]));
        return total;
    });
}

enum Shuffle { UP, DOWN, BUTTERFLY, INDEX };

// The operands are the result, whether the source lane was in range, and PTX's a, b, c and mask.
template <Shuffle MODE>
static void shuffle(Warp& warp, const Instruction& instruction, Lanes lanes) {
    u32 values[WARP_SIZE];
    std::copy_n(warp.in(instruction.operands[2]), WARP_SIZE, values);
    FOR_LANES(absent, ~lanes) values[absent] = 0xcdcdcdcd;
    const u64 *steps = warp.in(instruction.operands[3]), *limits = warp.in(instruction.operands[4]);
    u64 *results = warp.out(instruction.operands[0]), *in_range = warp.out(instruction.operands[1]);
    for_each(lanes, [&](int own) {
        const int step = steps[own] & 31, segment = limits[own] >> 8 & 31;
        const int first = own & segment, limit = first | (limits[own] & 31 & ~segment);
        int source = first | (step & ~segment);
        if (MODE == UP) source = own - step;
        if (MODE == DOWN) source = own + step;
        if (MODE == BUTTERFLY) source = own ^ step;
        const bool is_in_range = MODE == UP ? source >= limit : source <= limit;
        results[own] = values[is_in_range ? source : own];
        in_range[own] = is_in_range;
    });
}

static void define_collectives() {
    handlers["shfl.up.u32"] = shuffle<UP>;
    handlers["shfl.down.u32"] = shuffle<DOWN>;
    handlers["shfl.bfly.u32"] = shuffle<BUTTERFLY>;
    handlers["shfl.idx.u32"] = shuffle<INDEX>;
    handlers["activemask.u32"] = [](Warp& warp, const Instruction& instruction, Lanes lanes) {
        FOR_LANES(lane, lanes) warp.out(instruction.operands[0])[lane] = lanes;
    };
    define_collective<u32>("vote.ballot", [](u64, const u64* values, Lanes members) {
        return equal_to(true, values, members);
    });
    define_collective<bool>("vote.any", [](u64, const u64* values, Lanes members) {
        return equal_to(true, values, members) != 0;
    });
    define_collective<bool>("vote.all", [](u64, const u64* values, Lanes members) {
        return equal_to(true, values, members) == members;
    });
    define_collective<bool>("vote.uni", [](bool own, const u64* values, Lanes members) {
        return equal_to(own, values, members) == members;
    });
    define_collective<u32>("match.any", [](u32 own, const u64* values, Lanes members) {
        return equal_to(own, values, members);
    });
    define_collective<u64>("match.any", [](u64 own, const u64* values, Lanes members) {
        return equal_to(own, values, members);
    });
    auto define_sums_and_extremes = []<class T>(T) {
        define_reduction<T>("redux.add", [](T a, T b) { return a + b; });
        define_reduction<T>("redux.min", [](T a, T b) { return std::min(a, b); });
        define_reduction<T>("redux.max", [](T a, T b) { return std::max(a, b); });
    };
    define_sums_and_extremes(u32{});
    define_sums_and_extremes(s32{});
    define_reduction<u32>("redux.and", [](u32 a, u32 b) { return a & b; });
    define_reduction<u32>("redux.or", [](u32 a, u32 b) { return a | b; });
    define_reduction<u32>("redux.xor", [](u32 a, u32 b) { return a ^ b; });
}

static void define_all() {
    define_logic<bool>();
    define<bool>("not", [](bool a) { return !a; });
    define_integers<u16, u32>();
    define_integers<s16, s32>();
    define_integers<u32, u64>();
    define_integers<s32, s64>();
    define_integers<u64, unsigned __int128>();
    define_integers<s64, __int128>();
    define_bit_fields<u32>();
    define_bit_fields<u64>();
    define_byte_and_word_tricks();
    define_floats<f32>();
    define_floats<f64>();
    define_conversions<u8, s8, u16, s16, u32, s32, u64, s64, f32, f64>();
    define_loads_and_stores<u8, s8, u16, s16, u32, s32, u64, s64>();
    define_atomics<u32>();
    define_atomics<s32>();
    define_atomics<u64>();
    define_atomics<s64>();
    handlers["cvta.u64"] = convert_address<1>;
    handlers["cvta.to.u64"] = convert_address<-1>;
    define_collectives();
}

// Null for an instruction that is not defined.
extern "C" Handler find_handler(const char* name) {
    if (handlers.empty()) define_all();
    const auto found = handlers.find(name);
    return found == handlers.end() ? nullptr : found->second;
}
