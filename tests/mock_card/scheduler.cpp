// Runs a launch: one block at a time, and in it one warp at a time, up to the next barrier.
// A warp's lanes go in step. Where they diverge, those at the earliest instruction run first,
// which brings them together again.

constexpr u8 POISON = 0xcd;
// The first registers. decoding.py lists them in the same order.
enum Special { TID = 0, NTID = 3, CTAID = 6, NCTAID = 9, LANEID = 12 };

static u32 current_place;  // for the report of a fault

static Lanes lanes_where(const u64* predicate) { return equal_to(true, predicate, ALL_LANES); }

// Lanes that come to where others wait wake them, to try their instruction again together.
static void add_path(Warp& warp, Path added) {
    if (!added.lanes) return;
    for (Path& path : warp.paths) {
        if (path.place == added.place) {
            path = {path.place, path.lanes | added.lanes, false};
            return;
        }
    }
    warp.paths.push_back(added);
}

static inline void execute(Warp& warp, const Instruction& instruction, Lanes lanes) {
    if (instruction.rounding == NEAREST) return instruction.handler(warp, instruction, lanes);
    constexpr int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    std::fesetround(modes[instruction.rounding]);
    instruction.handler(warp, instruction, lanes);
    std::fesetround(FE_TONEAREST);
}

static bool all_members_are_here(const Warp& warp, const Instruction& instruction, Lanes lanes) {
    if (lanes == warp.living) return true;
    const u64* members = warp.in(instruction.operands[instruction.n_operands - 1]);
    Lanes wanted = 0;
    FOR_LANES(lane, lanes) wanted |= members[lane];
    return !(wanted & warp.living & ~lanes);
}

// Run a path until it splits, waits or ends, or comes as far as `next_place`, where another is.
static void follow(Warp& warp, Path path, u32 next_place) {
    const Instruction* code = warp.launch->code;
    u32 place = path.place;
    do {
        const Instruction& instruction = code[current_place = place++];
        Lanes lanes = path.lanes;
        if (instruction.is_guarded) {
            const Lanes chosen = lanes_where(warp.in(instruction.guard));
            lanes &= instruction.guard_is_negated ? ~chosen : chosen;
            if (!lanes) continue;
        }
        const Lanes others = path.lanes & ~lanes;
        switch (instruction.flow) {
            case NEXT:
                execute(warp, instruction, lanes);
                break;
            case BRANCH:
                if (lanes == warp.living) {
                    place = instruction.offset;
                    break;
                }
                add_path(warp, {place, others, false});
                return add_path(warp, {u32(instruction.offset), lanes, false});
            case EXIT:
                warp.living &= ~lanes;
                for (Path& other : warp.paths) other.is_waiting = false;  // perhaps for these
                return add_path(warp, {place, others, false});
            case WARP_BARRIER:
                if (all_members_are_here(warp, instruction, lanes)) {
                    if (instruction.handler) execute(warp, instruction, lanes);
                    break;
                }
                [[fallthrough]];
            case BLOCK_BARRIER:
                add_path(warp, {place, others, false});
                return add_path(warp, {place - 1, lanes, true});
            case UNKNOWN:
                throw Fault{"the mock card lacks this instruction"};
        }
    } while (place < next_place);
    add_path(warp, {place, path.lanes, false});
}

static void run_until_all_wait(Warp& warp) {
    std::vector<Path>& paths = warp.paths;
    for (;;) {
        auto earliest = paths.end();
        for (auto path = paths.begin(); path != paths.end(); ++path)
            if (!path->is_waiting && (earliest == paths.end() || path->place < earliest->place))
                earliest = path;
        if (earliest == paths.end()) return;
        const Path chosen = *earliest;
        paths.erase(earliest);
        u32 next_place = ~0u;
        for (const Path& path : paths)
            if (path.place > chosen.place) next_place = std::min(next_place, path.place);
        follow(warp, chosen, next_place);
    }
}

// Let the block's threads pass their barrier, or return false if they have all ended. A barrier
// with two operands also counts, in the first, the threads whose predicate in the second holds.
static bool pass_barrier(const Launch& launch, std::vector<Warp>& warps) {
    const Instruction* barrier = nullptr;
    u64 count = 0;
    for (Warp& warp : warps) {
        for (Path& path : warp.paths) {
            const Instruction* reached = &launch.code[current_place = path.place];
            if (reached->flow != BLOCK_BARRIER) throw Fault{"a wait for lanes that never come"};
            if (barrier && barrier != reached) throw Fault{"threads that wait at different barriers"};
            barrier = reached;
            if (barrier->n_operands)
                count += std::popcount(path.lanes & lanes_where(warp.in(barrier->operands[1])));
            path = {path.place + 1, path.lanes, false};
        }
    }
    if (barrier && barrier->n_operands)
        for (Warp& warp : warps) std::fill_n(warp.out(barrier->operands[0]), WARP_SIZE, count);
    return barrier;
}

// Of a thread in its block, or of a block in the grid.
static std::array<u64, 3> coordinates(u64 index, const u32* sizes) {
    return {index % sizes[0], index / sizes[0] % sizes[1], index / sizes[0] / sizes[1]};
}

static void run_grid(const Launch& launch) {
    const u32 n_threads = launch.block[0] * launch.block[1] * launch.block[2];
    const u64 n_blocks = u64(launch.grid[0]) * launch.grid[1] * launch.grid[2];
    std::vector<Warp> warps((n_threads + WARP_SIZE - 1) / WARP_SIZE);

    // One buffer, kept between launches: shared memory, then each warp's registers and locals.
    static std::vector<Register> memory;
    auto in_registers = [](u64 n_bytes) { return (n_bytes + sizeof(Register) - 1) / sizeof(Register); };
    const u64 local_bytes = u64(WARP_SIZE) * launch.local_bytes;
    const u64 warp_size = launch.n_registers + in_registers(local_bytes);
    const u64 shared_size = in_registers(launch.shared_bytes);
    memory.resize(std::max(memory.size(), shared_size + warps.size() * warp_size));

    for (u32 index = 0; index < warps.size(); index++) {
        Warp& warp = warps[index];
        warp.launch = &launch;
        warp.registers = &memory[shared_size + index * warp_size];
        warp.shared = {u64(memory.data()), launch.shared_bytes};
        warp.local = {u64(warp.registers + launch.n_registers), local_bytes};
        for (int lane = 0; lane < WARP_SIZE; lane++) {
            const auto thread = coordinates(index * WARP_SIZE + lane, launch.block);
            for (int axis = 0; axis < 3; axis++) warp.out(TID + axis)[lane] = thread[axis];
            warp.out(LANEID)[lane] = lane;
        }
        for (int axis = 0; axis < 3; axis++) {
            std::fill_n(warp.out(NTID + axis), WARP_SIZE, launch.block[axis]);
            std::fill_n(warp.out(NCTAID + axis), WARP_SIZE, launch.grid[axis]);
        }
    }
    for (u64 turn = 0; turn < n_blocks; turn++) {
        const auto block = coordinates(launch.order & 1 ? n_blocks - 1 - turn : turn, launch.grid);
        std::memset(memory.data(), POISON, launch.shared_bytes);
        for (u32 index = 0; index < warps.size(); index++) {
            Warp& warp = warps[index];
            for (int axis = 0; axis < 3; axis++)
                std::fill_n(warp.out(CTAID + axis), WARP_SIZE, block[axis]);
            const u32 n_lanes = std::min<u32>(WARP_SIZE, n_threads - index * WARP_SIZE);
            warp.living = ALL_LANES >> (WARP_SIZE - n_lanes);
            warp.paths = {{0, warp.living, false}};
        }
        do {
            for (u32 index = 0; index < warps.size(); index++)
                run_until_all_wait(warps[launch.order & 2 ? warps.size() - 1 - index : index]);
        } while (pass_barrier(launch, warps));
    }
}

extern "C" void run_launch(Launch* launch) {
    try {
        run_grid(*launch);
    } catch (const Fault& fault) {
        std::snprintf(launch->fault, sizeof launch->fault, "%s", fault.what);
        launch->fault_place = current_place;
    }
}
