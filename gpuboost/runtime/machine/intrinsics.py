"""Vector operations, bit counts and prefetches that Numba does not expose."""

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuboost.runtime.machine.codegen import CallSite, Definition, define, has_feature, spread


@intrinsic
def use_widest_vectors(_typing: object) -> Definition:
    """Let the calling function use 512-bit vectors, which LLVM avoids on Intel's CPUs."""

    def generate(builder: ir.IRBuilder, site: CallSite) -> None:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')  # llvmlite lacks it

    return define(types.void(), generate)


@intrinsic
def add_vector(
    _typing: object, array: types.Type, index: types.Type, values: types.Type
) -> Definition:
    """Add a tuple of int64 to `array.flat[index:]` in one instruction."""

    def generate(builder: ir.IRBuilder, site: CallSite) -> None:
        vector_type = ir.VectorType(ir.IntType(64), values.count)
        vector = ir.Constant(vector_type, ir.Undefined)
        for lane, value in enumerate(cgutils.unpack_tuple(builder, site.args[2])):
            vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
        address = site.element()
        target = builder.bitcast(address, vector_type.as_pointer())
        total = builder.add(builder.load(target, align=8, typ=vector_type), vector)
        builder.store(total, target, align=8)

    return define(types.void(array, types.int64, values), generate)


@intrinsic
def count_below(
    _typing: object, array: types.Type, index: types.Type, value: types.Type
) -> Definition:
    """Count the floats below `value` among the 16 from `array.flat[index]` on."""

    def generate(builder: ir.IRBuilder, site: CallSite) -> ir.Value:
        limit = spread(builder, site.args[2], 16)
        address = site.element()
        source = builder.bitcast(address, limit.type.as_pointer())
        below = builder.fcmp_ordered("<", builder.load(source, align=4, typ=limit.type), limit)
        return builder.ctpop(builder.zext(builder.bitcast(below, ir.IntType(16)), ir.IntType(64)))

    return define(types.int64(array, types.int64, array.dtype), generate)


@intrinsic
def count_ones(_typing: object, word: types.Type) -> Definition:
    """Count the bits of a uint32 that are set."""

    def generate(builder: ir.IRBuilder, site: CallSite) -> ir.Value:
        return builder.ctpop(site.args[0])

    return define(types.int32(types.uint32), generate)


@intrinsic
def divide_sixteen(
    _typing: object,
    rows: types.Type,
    at: types.Type,
    bins: types.Type,
    start: types.Type,
    inside: types.Type,
    n_inside: types.Type,
    outside: types.Type,
    n_outside: types.Type,
    low: types.Type,
    span: types.Type,
) -> Definition:
    """Append each of 16 int32 rows to `inside` or `outside`, by whether its bin is in a range, and
    return how many went outside. Both get 16 values. Without AVX-512, return -1 and do nothing."""

    def generate(builder: ir.IRBuilder, site: CallSite) -> ir.Value:
        if not has_feature("avx512f"):
            return ir.IntType(64)(-1)
        words, octets = ir.VectorType(ir.IntType(32), 16), ir.VectorType(ir.IntType(8), 16)

        def address(which: int, kind: ir.Type) -> ir.Value:
            return builder.bitcast(site.element(which), kind.as_pointer())

        given = builder.load(address(0, words), align=4, typ=words)
        found = builder.load(address(2, octets), align=1, typ=octets)
        shifted = builder.sub(found, spread(builder, site.args[8], 16))
        is_outside = builder.icmp_unsigned(">", shifted, spread(builder, site.args[9], 16))
        compress = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(words, [words, words, is_outside.type]),
            "llvm.x86.avx512.mask.compress.v16i32",
        )
        for which, mask in ((4, builder.not_(is_outside)), (6, is_outside)):
            builder.store(builder.call(compress, [given, given, mask]), address(which, words), 4)
        bits = builder.bitcast(is_outside, ir.IntType(16))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    index, byte = types.int64, types.uint8
    arguments = rows, index, bins, index, inside, index, outside, index, byte, byte
    return define(types.int64(*arguments), generate)


@intrinsic
def prefetch(_typing: object, array: types.Type, index: types.Type) -> Definition:
    """Start loading `array.flat[index]` into the cache."""

    def generate(builder: ir.IRBuilder, site: CallSite) -> None:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(site.element(), cgutils.voidptr_t)
        builder.call(function, [address, word(0), word(3), word(1)])

    return define(types.void(array, types.int64), generate)


@intrinsic
def add_looked_up(
    _typing: object,
    sums: types.Type,
    at: types.Type,
    table: types.Type,
    start: types.Type,
    leaves: types.Type,
    first: types.Type,
) -> Definition:
    """Add the leaf values of 8 trees, each of 64 leaves, to the sums of 64 rows.

    That is `sums[at + i] += table[start + 64 t + leaves[first + 256 t + i]]`.

    With AVX-512 a tree's values stay in registers. Without, nothing is done: the result is False.
    """

    def generate(builder: ir.IRBuilder, site: CallSite) -> ir.Value:
        if not has_feature("avx512f"):
            return cgutils.false_bit
        reals = ir.VectorType(ir.DoubleType(), 8)
        words = ir.VectorType(ir.IntType(64), 8)
        octets = ir.VectorType(ir.IntType(8), 8)
        permute = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(reals, [reals, words, reals]),
            "llvm.x86.avx512.vpermi2var.pd.512",
        )

        def eighths(which: int, kind: ir.Value, skip: int = 0) -> list[ir.Value]:
            base = site.element(which)
            places = (builder.gep(base, [ir.IntType(64)(skip + 8 * i)]) for i in range(8))
            return [builder.bitcast(place, kind.as_pointer()) for place in places]

        totals = [builder.load(one, align=8, typ=reals) for one in eighths(0, reals)]
        for tree in range(8):
            held = [builder.load(one, align=8, typ=reals) for one in eighths(2, reals, 64 * tree)]
            for row, source in enumerate(eighths(4, octets, 256 * tree)):
                leaf = builder.zext(builder.load(source, align=1, typ=octets), words)
                found = [builder.call(permute, [held[i], leaf, held[i + 1]]) for i in (0, 2, 4, 6)]
                for bit in (16, 32):
                    upper = builder.icmp_unsigned("!=", builder.and_(leaf, words(bit)), words(0))
                    pairs = zip(found[1::2], found[::2], strict=True)
                    found = [builder.select(upper, *pair) for pair in pairs]
                totals[row] = builder.fadd(totals[row], found[0])
        for total, target in zip(totals, eighths(0, reals), strict=True):
            builder.store(total, target, 8)
        return cgutils.true_bit

    index = types.int64
    return define(types.boolean(sums, index, table, index, leaves, index), generate)
