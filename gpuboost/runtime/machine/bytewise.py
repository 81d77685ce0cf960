"""Vector operations on 8-bit and 16-bit integers, with which the CPU predicts blocks of rows."""

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuboost.runtime.machine.codegen import CallSite, Definition, define, has_feature, spread

BLOCK = 256  # the rows that go through a model together
_I8, _I16, _I32, _I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))


def _load(builder: ir.IRBuilder, base: ir.Value, offset: ir.Value | int, kind: ir.Type) -> ir.Value:
    place = builder.gep(base, [_I64(offset) if isinstance(offset, int) else offset])
    return builder.load(builder.bitcast(place, kind.as_pointer()), align=1, typ=kind)


def _store(builder: ir.IRBuilder, value: ir.Value, base: ir.Value, offset: int) -> None:
    place = builder.gep(base, [_I64(offset)])
    builder.store(value, builder.bitcast(place, value.type.as_pointer()), 1)


def has_byte_permute() -> bool:
    """Tell whether the CPU can look up 64 bytes in a table of 64 in one instruction."""
    return has_feature("avx512vbmi")


def _by_permute(builder: ir.IRBuilder, leaf_bytes: ir.Value, leaves: ir.Value) -> list[ir.Value]:
    """Return the four bytes of 64 leaves' values."""
    kind = ir.FunctionType(leaves.type, [leaves.type] * 2)
    permute = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.permvar.qi.512")
    tables = (_load(builder, leaf_bytes, 64 * byte, leaves.type) for byte in range(4))
    return [builder.call(permute, [table, leaves]) for table in tables]


def _by_shuffles(builder: ir.IRBuilder, leaf_bytes: ir.Value, leaves: ir.Value) -> list[ir.Value]:
    """Return the four bytes of 32 leaves' values.

    A shuffle looks up a table of 16 and gives 0 for a negative index, so a leaf meets only the
    quarters up to its own. The tables hold each quarter as its XOR with the one before.
    """
    vector = leaves.type
    kind = ir.FunctionType(vector, [vector, vector])
    shuffle = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pshuf.b")
    twice = ir.VectorType(_I32, 32)([*range(16)] * 2)
    indices = [builder.sub(leaves, vector([16 * quarter] * 32)) for quarter in range(4)]
    found = [vector(None)] * 4
    for byte in range(4):
        for quarter, index in enumerate(indices):
            held = _load(builder, leaf_bytes, 64 * byte + 16 * quarter, ir.VectorType(_I8, 16))
            held = builder.shuffle_vector(held, held, twice)
            found[byte] = builder.xor(found[byte], builder.call(shuffle, [held, index]))
    return found


@intrinsic
def add_leaf_bytes(
    _typing: object,
    sums: types.Type,
    at: types.Type,
    leaf_bytes: types.Type,
    start: types.Type,
    leaves: types.Type,
    first: types.Type,
    n_trees: types.Type,
) -> Definition:
    """Sum the leaf values of 64 rows over up to 256 trees, each of their four bytes apart.

    A tree has (4 bytes, 64 leaves) of `leaf_bytes`, and a block of `leaves`. `sums[at:]` is filled
    with (4 bytes, 2, 32) uint16: the sums of the even rows, and of the odd ones.
    """
    lanes, look_up = (64, _by_permute) if has_byte_permute() else (32, _by_shuffles)
    shorts = ir.VectorType(_I16, lanes // 2)
    eight = shorts([8] * shorts.count)

    def generate(builder: ir.IRBuilder, site: CallSite) -> None:
        out, tables, rows = (site.element(i) for i in (0, 2, 4))
        for row in range(0, 64, lanes):
            totals = [cgutils.alloca_once_value(builder, shorts(None)) for _ in range(8)]
            with cgutils.for_range(builder, site.args[6]) as loop:
                offset = builder.add(builder.mul(loop.index, _I64(BLOCK)), _I64(row))
                leaf = _load(builder, rows, offset, ir.VectorType(_I8, lanes))
                table = builder.gep(tables, [builder.mul(loop.index, _I64(4 * 64))])
                for byte, found in enumerate(look_up(builder, table, leaf)):
                    pairs = builder.bitcast(found, shorts)
                    both, odd = totals[2 * byte : 2 * byte + 2]
                    for total, added in ((both, pairs), (odd, builder.lshr(pairs, eight))):
                        builder.store(builder.add(builder.load(total), added), total)
            for byte in range(4):
                both, odd = (builder.load(total) for total in totals[2 * byte : 2 * byte + 2])
                even = builder.sub(both, builder.shl(odd, eight))
                _store(builder, even, out, 64 * byte + row // 2)
                _store(builder, odd, out, 64 * byte + 32 + row // 2)

    index = types.int64
    return define(types.void(sums, index, leaf_bytes, index, leaves, index, index), generate)


@intrinsic
def find_leaves(
    _typing: object,
    leaves: types.Type,
    at: types.Type,
    bins: types.Type,
    first: types.Type,
    levels: types.Type,
    start: types.Type,
    depth: types.Type,
) -> Definition:
    """Write the leaves of 128 rows in one symmetric tree to `leaves[at:]`.

    From `start` on, `levels` has two int32 for each level, the last first: where its bins are, and
    the bytes (shift, limit). A row takes the second child if `bin + shift > limit`, as signed
    bytes.
    """

    def generate(builder: ir.IRBuilder, site: CallSite) -> None:
        out, columns, rules = (site.element(i) for i in (0, 2, 4))
        vector = ir.VectorType(_I8, 128)
        found = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, site.args[6]) as loop:
            rule = builder.gep(rules, [builder.mul(loop.index, _I64(2))])
            offset = builder.sext(_load(builder, rule, 0, _I32), _I64)
            its_bins = _load(builder, columns, offset, vector)
            pair = builder.bitcast(builder.gep(rule, [_I64(1)]), cgutils.voidptr_t)
            shift, limit = (spread(builder, _load(builder, pair, i, _I8), 128) for i in range(2))
            is_second = builder.icmp_signed(">", builder.add(its_bins, shift), limit)
            second = builder.sext(is_second, vector)
            so_far = builder.load(found)
            builder.store(builder.sub(builder.add(so_far, so_far), second), found)
        _store(builder, builder.load(found), out, 0)

    index = types.int64
    return define(types.void(leaves, index, bins, index, levels, index, index), generate)


@intrinsic
def descend(
    _typing: object,
    places: types.Type,
    at: types.Type,
    bins: types.Type,
    first: types.Type,
    splits: types.Type,
    start: types.Type,
    n_splits: types.Type,
) -> Definition:
    """Take a block of rows through up to 255 splits of one tree. Every row starts in place 0.

    From `start` on, `splits` has two int32 for each split, parents first: where its bins are, and
    the bytes (shift, limit, place, new place). A row in that place moves to the new one if
    `bin + shift > limit`, as signed bytes.
    """

    def generate(builder: ir.IRBuilder, site: CallSite) -> None:
        out, columns, rules = (site.element(i) for i in (0, 2, 4))
        vector = ir.VectorType(_I8, BLOCK)
        found = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, site.args[6]) as loop:
            rule = builder.gep(rules, [builder.mul(loop.index, _I64(2))])
            offset = builder.sext(_load(builder, rule, 0, _I32), _I64)
            its_bins = _load(builder, columns, offset, vector)
            four = builder.bitcast(builder.gep(rule, [_I64(1)]), cgutils.voidptr_t)
            shift, limit, place, new_place = (
                spread(builder, _load(builder, four, i, _I8), BLOCK) for i in range(4)
            )
            so_far = builder.load(found)
            is_second = builder.icmp_signed(">", builder.add(its_bins, shift), limit)
            moves = builder.and_(is_second, builder.icmp_signed("==", so_far, place))
            builder.store(builder.select(moves, new_place, so_far), found)
        _store(builder, builder.load(found), out, 0)

    index = types.int64
    return define(types.void(places, index, bins, index, splits, index, index), generate)


@intrinsic
def bin_sums(
    _typing: object,
    bins: types.Type,
    at: types.Type,
    first: types.Type,
    first_at: types.Type,
    second_at: types.Type,
    steps: types.Type,
    start: types.Type,
    n_steps: types.Type,
) -> Definition:
    """Bin the int16 sums `first[first_at + i] + first[second_at + i]` of 64 rows into `bins[at:]`.

    From `start` on, `steps` has pairs of int16: a border, and what passing it adds to the bin.
    """

    def generate(builder: ir.IRBuilder, site: CallSite) -> None:
        out, one, pairs = (site.element(i) for i in (0, 2, 5))
        vector = ir.VectorType(_I16, 64)
        apart = builder.sub(site.args[4], site.args[3])
        values = builder.add(_load(builder, one, 0, vector), _load(builder, one, apart, vector))
        found = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, site.args[7]) as loop:
            pair = builder.gep(pairs, [builder.mul(loop.index, _I64(2))])
            border, rise = (spread(builder, _load(builder, pair, i, _I16), 64) for i in range(2))
            passed = builder.sext(builder.icmp_signed(">", values, border), vector)
            builder.store(builder.add(builder.load(found), builder.and_(passed, rise)), found)
        _store(builder, builder.trunc(builder.load(found), ir.VectorType(_I8, 64)), out, 0)

    index = types.int64
    return define(types.void(bins, index, first, index, index, steps, index, index), generate)
