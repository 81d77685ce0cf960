"""The interpreter computes what CUDA's manual says, and names what it cannot do."""

from fractions import Fraction

import numpy as np
import pytest

from tests.mock_card import on_mock_card

N = 64  # two warps
LANE = np.arange(N) % 32
WORDS = np.random.default_rng(0).integers(0, 2**32, N, np.uint32)
WORDS[:3] = 0, 1, 2**32 - 1
X = WORDS.astype(object)  # as Python's integers, which do not overflow
SIGNED = WORDS.view(np.int32).astype(object)
ALL = "0xffffffffu"


def launch(body, words=WORDS, **options):
    """Run `body` in a block of N threads, with `i`, `lane` and `x = in[i]`, and return `out`."""
    import cupy

    code = f"""
    typedef unsigned int u32;
    typedef unsigned long long u64;
    extern "C" __global__ void test(const u32* in, u32* out) {{
        const u32 i = threadIdx.x, lane = i % 32, x = in[i];
        {body}
    }}"""
    out = cupy.zeros(N, np.uint32)
    kernel = cupy.RawKernel(code, "test", ("--fmad=false",))
    kernel((1,), (N,), (cupy.asarray(words), out), **options)
    return out.get()


def by_warp(function):
    """Return `function(a thread's value, the values of its warp)` for each thread."""
    return [function(X[i], X[i - i % 32 :][:32]) for i in range(N)]


def as_mask(truths):
    return sum(bool(truth) << lane for lane, truth in enumerate(truths))


INTEGERS = {
    "__popc(x)": [x.bit_count() for x in X],
    "__clz(x)": [32 - x.bit_length() for x in X],
    "__ffs(x)": [(x & -x).bit_length() for x in X],
    "__brev(x)": [int(f"{x:032b}"[::-1], 2) for x in X],
    "__byte_perm(x, 0, 0x0123)": WORDS.byteswap(),
    "__funnelshift_l(x, x, lane)": (X << LANE.astype(object)) | (X >> (32 - LANE).astype(object)),
    "__umulhi(x, x)": X * X >> 32,
    "__mulhi(x, 77)": SIGNED * 77 >> 32,
    "int(x) >> lane": SIGNED >> LANE.astype(object),
    "x / (lane + 1)": X // (LANE + 1),
    "(u64(x) * x) % (x | 5)": X * X % (X | 5),
    "__umul64hi(u64(x) << 30, u64(x) << 9)": X * X >> 25,
    "(signed char)x": WORDS.astype(np.int8),
    "((const uint4*)in)[i / 4].w": WORDS[np.arange(N) | 3],
    "((const uchar4*)in)[i].z": X >> 16 & 255,
    "__ldg(in + (i ^ 1))": WORDS[np.arange(N) ^ 1],
    f"__shfl_xor_sync({ALL}, x, 5)": WORDS[np.arange(N) ^ 5],
    f"__shfl_up_sync({ALL}, x, 3)": WORDS[np.arange(N) - 3 * (LANE >= 3)],
    f"__shfl_down_sync({ALL}, x, 3, 8)": WORDS[np.arange(N) + 3 * (LANE % 8 < 5)],
    f"__shfl_sync({ALL}, x, 2, 16)": WORDS[np.arange(N) // 16 * 16 + 2],
    f"__shfl_xor_sync({ALL}, u64(x) << 32, 1) >> 32": WORDS[np.arange(N) ^ 1],
    f"__ballot_sync({ALL}, x & 1)": by_warp(lambda _, warp: as_mask(warp & 1)),
    f"__any_sync({ALL}, x == 1)": np.arange(N) < 32,
    f"__all_sync({ALL}, x != 1)": np.arange(N) >= 32,
    f"__match_any_sync({ALL}, x % 5)": by_warp(lambda x, warp: as_mask(warp % 5 == x % 5)),
    f"__reduce_add_sync({ALL}, x)": by_warp(lambda _, warp: sum(warp)),
    f"__reduce_max_sync({ALL}, x / 2)": by_warp(lambda _, warp: max(warp) // 2),
    "lane < 9 ? __ballot_sync(0x1ff, x & 1) : 0": np.array(
        by_warp(lambda _, warp: as_mask(warp[:9] & 1))
    )
    * (LANE < 9),
    "__syncthreads_count(x & 1)": [sum(X & 1)] * N,
    "__syncthreads_or(x == 1) + 2 * __syncthreads_and(x != 1)": [1] * N,
}


@on_mock_card()
def test_integer_and_warp_instructions(_driver):
    for expression, expected in INTEGERS.items():
        found = launch(f"out[i] = {expression};")
        assert found.tolist() == [int(value) % 2**32 for value in expected], expression


@on_mock_card()
def test_floats_round_flush_and_saturate_as_on_a_card(_driver):
    def of_floats(expression, values):
        words = np.resize(np.float32(values), N).view(np.uint32)
        return launch(f"const float f = __uint_as_float(x); out[i] = {expression};", words)

    def computed(expression, *values):
        return of_floats(f"__float_as_uint({expression})", values).view(np.float32)[: len(values)]

    assert computed("f * 0.5f", 1.5e-38, 1e-40, 1).tolist() == [0, 0, 0.5]
    assert computed("fminf(f, 2)", np.nan, 1, 3).tolist() == [2, 1, 2]
    assert computed("__saturatef(f)", np.nan, -1, 0.5, 3).tolist() == [0, 0, 0.5, 1]
    assert computed("rintf(f)", 0.5, 1.5, -2.5).tolist() == [0, 2, -2]
    below, above = (computed(f"__fdiv_{mode}(1, f)", 3)[0] for mode in ("rd", "ru"))
    assert Fraction(float(below)) < Fraction(1, 3) < Fraction(float(above))
    assert np.nextafter(below, above) == above
    almost_one = 1 + 2**-20
    assert computed("fmaf(f, f, -(f * f))", almost_one) == 2**-40
    truncated = of_floats("int(f)", [-1.9, 1e20, -1e20, np.nan]).view(np.int32)
    assert truncated[:4].tolist() == [-1, 2**31 - 1, -(2**31), 0]


@on_mock_card()
def test_shared_local_and_constant_memory_with_atomics_and_loops_that_diverge(_driver):
    body = """
        extern __shared__ u32 counts[];
        __shared__ u32 most;
        static const u32 steps[] = {1, 3, 5, 7, 11};
        u32 own[16];
        for (u32 k = 0; k < 16; k++) own[k] = k * steps[x % 5];
        counts[i] = most = 0;
        __syncthreads();
        for (u32 k = 0; k < x % 16; k++) atomicAdd(counts + k, own[(k + lane) % 16]);
        atomicMax(&most, x / 2);
        __syncthreads();
        out[i] = counts[i] + most;
    """
    expected = np.full(N, max(X) // 2)
    for x, lane in zip(X, LANE, strict=True):
        for k in range(x % 16):
            expected[k] += (k + lane) % 16 * (1, 3, 5, 7, 11)[x % 5]
    assert launch(body, shared_mem=4 * N).tolist() == expected.tolist()


FAULTS = {
    "out[i] = __float_as_uint(__sinf(x));": "lacks this instruction: sin.approx",
    "out[i] = clock();": "lacks this instruction: mov.*%clock",
    "atomicAdd((float*)out, float(x));": "lacks this instruction: .*add.f32",
    "__shared__ u32 few[8]; few[i] = x; __syncthreads(); out[i] = few[lane % 8];": "out of range",
    "out[i] = *(u32*)(u64(x & 0xff00) + 4);": "out of range",
    "out[i] = *(const u32*)((const char*)in + i);": "misaligned",
    f"if (lane) out[i] = __ballot_sync({ALL}, x); __syncthreads();": "lanes that never come",
}


@on_mock_card()
def test_a_fault_or_a_lacking_instruction_raises_and_is_named(_driver):
    import cupy

    for body, message in FAULTS.items():
        with pytest.raises(cupy.cuda.driver.CUDADriverError, match=f"test: .*{message}"):
            launch(body)
    with pytest.raises(cupy.cuda.driver.CUDADriverError, match="65536 shared bytes"):
        launch("out[i] = x;", shared_mem=1 << 16)
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match="lacks cudaMallocManaged"):
        cupy.cuda.malloc_managed(8)
