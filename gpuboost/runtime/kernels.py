"""Finds the CUDA sources, joins them with their headers, and reads their signatures."""

import re
from functools import cache
from pathlib import Path

from gpuboost.runtime.declarations import Parameter, header

# Unfused arithmetic is what makes a kernel equal its twin.
OPTIONS = ("--std=c++17", "--fmad=false")
# The types that a file is compiled for, chosen by the arrays of each launch.
VARIABLE_TYPES = {"leaf_t": ("u8", "u16"), "number_t": ("f32", "f64")}
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
KERNEL = re.compile(r"^\w*KERNEL\((\w+)[^)]*\) (\w+)\(([^)]*)\)", re.MULTILINE)


@cache
def folder() -> Path:
    """Return the kernels' folder: inside an installed package, or beside it in a checkout."""
    package = Path(__file__).resolve().parent.parent
    return package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"


def read(name: str) -> str:
    """Return the text of one file in the kernels' folder."""
    return (folder() / name).read_text(encoding="utf-8")


def source(file: str, leaf_t: str = "u8", number_t: str = "f32") -> str:
    """Return a `.cu` file with all that it includes, as one text.

    CuPy's cache would not notice a change to a file that was included from disk.
    """
    included = set()

    def expand(name: str) -> str:
        if name in included:
            return ""
        included.add(name)
        text = header(name) if name.endswith(".py") else read(name)

        def replacement(include: re.Match[str]) -> str:
            next_number = text.count("\n", 0, include.start()) + 2
            return f'{expand(include[1])}\n#line {next_number} "{name}"'

        return f'#line 1 "{name}"\n' + _INCLUDE.sub(replacement, text.removesuffix("\n"))

    variant = f"#define LEAF {leaf_t}\n#define NUMBER {number_t}"
    return "\n".join([variant, expand("types.cuh"), expand(file + ".cu"), ""])


@cache
def signatures(file: str) -> dict[str, tuple[Parameter, ...]]:
    """Return the parameters of each kernel in a `.cu` file, by the kernel's name."""
    return {
        kernel: tuple(
            Parameter(name, kind, bool(star))
            for kind, star, name in re.findall(r"(\w+)(\*?)\s+(\w+)\s*(?:,|$)", parameters)
        )
        for _, kernel, parameters in KERNEL.findall(read(file + ".cu"))
    }
