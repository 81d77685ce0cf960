"""The CUDA sources: finding them, joining their headers, and reading their signatures."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

# Unfused arithmetic is what makes a kernel equal its twin.
OPTIONS = ("--std=c++17", "--fmad=false")
TYPES = {
    "u8": np.uint8,
    "u16": np.uint16,
    "i32": np.int32,
    "i64": np.int64,
    "u64": np.uint64,
    "f32": np.float32,
    "f64": np.float64,
    "Segment": np.int64,
    "Part": np.int64,
    "Feature": np.int32,
    "Split": np.int32,
}
# The types that a file is compiled for, chosen by the arrays of each launch.
VARIABLE_TYPES = {"leaf_t": ("u8", "u16"), "number_t": ("f32", "f64")}


class Parameter(NamedTuple):
    name: str
    type: str
    pointer: bool


def folder() -> Path:
    """Inside an installed package, or beside it in a checkout."""
    package = Path(__file__).resolve().parent.parent
    return package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"


def read(name: str) -> str:
    return (folder() / name).read_text(encoding="utf-8")


def source(file: str, leaf_t: str = "u8", number_t: str = "f32") -> str:
    """One text for a `.cu` file: CuPy's cache would not notice a change to an included file."""
    included = set()

    def expand(name: str) -> str:
        if name in included:
            return ""
        included.add(name)
        lines = [f'#line 1 "{name}"']
        for number, line in enumerate(read(name).splitlines(), 2):
            header = re.fullmatch(r'#include "(.+)"', line)
            lines.append(f'{expand(header[1])}\n#line {number} "{name}"' if header else line)
        return "\n".join(lines)

    return f"#define LEAF {leaf_t}\n#define NUMBER {number_t}\n{expand(file + '.cu')}\n"


@cache
def signatures(file: str) -> dict[str, tuple[Parameter, ...]]:
    found = re.findall(r"^KERNEL\(\w+\) (\w+)\(([^)]*)\)", read(file + ".cu"), re.MULTILINE)
    return {
        kernel: tuple(
            Parameter(name, kind, bool(star))
            for kind, star, name in re.findall(r"(\w+)(\*?)\s+(\w+)\s*(?:,|$)", parameters)
        )
        for kernel, parameters in found
    }
