"""Compiling the emulator and the kernels with g++, once for each distinct text."""

import hashlib
import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from gpuboost.runtime.kernels import KERNEL

HERE = Path(__file__).parent
CACHE = HERE.parent.parent / "build" / "emulator"
MOST_DYNAMIC_BYTES = 227 << 10

_KERNEL_FLAGS = [
    "-O1",
    "-g1",
    "-nostdinc",  # NVRTC has no standard headers either
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fno-gnu-unique",
    "-fno-extern-tls-init",
    # Every load and store calls a hook. The sanitizers' own libraries are never linked.
    "-fsanitize=thread,bounds,signed-integer-overflow,shift-exponent",
    "-fsanitize=integer-divide-by-zero,float-cast-overflow",
    "--param=tsan-instrument-func-entry-exit=0",
    # Keep a vector load whole and unroll fixed loops, so that instructions are as on a GPU.
    "-fno-tree-sra",
    "-fno-ipa-sra",
    "-fpeel-loops",
    "--param=max-completely-peeled-insns=1000",
    "--param=max-peel-branches=100",
    "-include",
    str(HERE / "device_api.h"),
]


def shared_library(text, flags, linked=()):
    headers = [path.read_text() for path in sorted(HERE.glob("*.h"))]
    name = hashlib.sha256(repr((text, flags, linked, headers)).encode()).hexdigest()[:24]
    target = CACHE / f"{name}.so"
    if not target.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            compiled, library = f"{folder}/code.o", f"{folder}/code.so"
            options = ["-std=c++17", "-fPIC", f"-I{HERE}", *flags]
            _gpp([*options, "-xc++", "-c", "-", "-o", compiled], text)
            # Without -Bsymbolic, a kernel named like a C library function is replaced by it.
            _gpp(["-shared", "-Wl,-z,defs,-Bsymbolic", compiled, *linked, "-o", library])
            os.replace(library, target)
    return str(target)


def _gpp(arguments, text=None):
    done = subprocess.run(["g++", *arguments], input=text, text=True, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"g++ failed:\n{done.stderr}")


@cache
def runtime():
    text = "".join((HERE / name).read_text() for name in ("scheduler.cpp", "checker.cpp"))
    return shared_library(text, ["-O2", "-U_FORTIFY_SOURCE", "-fno-semantic-interposition"])


def kernel_library(code, name):
    """The library of `code`, which is compiled as it stands, and the symbol of one kernel in it."""
    return _kernel_file(code), f"entry_{name}"


@cache
def _kernel_file(code):
    dynamic = re.search(r"extern __shared__ (\w+) (\w+)\[\]", code)
    kind, array = dynamic.groups() if dynamic else ("char", "no_dynamic_memory")
    glue = [
        '#line 1 "glue"',
        f"alignas(16) thread_local {kind} {array}[{MOST_DYNAMIC_BYTES} / sizeof({kind})];",
        f'extern "C" void* dynamic_memory() {{ return {array}; }}',
    ]
    for name in launch_bounds(code):
        glue.append(
            f'extern "C" const Entry* entry_{name}() {{ return describe<{name}>({name}); }}'
        )
    return shared_library("\n".join([code, *glue]), _KERNEL_FLAGS, (runtime(),))


@cache
def launch_bounds(code):
    """Each kernel's most threads a block."""
    constants = dict(re.findall(r"constexpr i32 (\w+) = (\d+);", code))
    return {name: int(constants.get(bound, bound)) for bound, name, _ in KERNEL.findall(code)}
