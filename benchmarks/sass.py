"""The kernels' machine code, from NVRTC and NVIDIA's disassembler. Neither needs a GPU."""

import io
import os
import re
import subprocess
from functools import cache
from importlib.metadata import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest import mock

from gpuboost.runtime import kernels

Place = tuple[str, int]  # a file and a line
_INSTRUCTION = re.compile(r"/\*[0-9a-f]{4,}\*/\s+(?:@!?U?P\w+\s+)?([A-Z][\w.]*)(.*);")
# Arithmetic, and conversions from or to any 64-bit type, which run at the same low rate.
_FLOAT64 = re.compile(r"D(ADD|MUL|FMA|SETP|MNMX)|MUFU\.\w+64H|(F2F|F2I|I2F|FRND)\S*\.[FSU]64")


class Instruction(NamedTuple):
    operation: str
    places: tuple[Place, ...]  # where it comes from, and each call through which it was inlined
    jumps_back_to: int | None  # the number of an earlier instruction

    @property
    def is_float64(self) -> bool:
        return bool(_FLOAT64.match(self.operation))


@cache
def compiled(code: str, architecture: int) -> tuple[bytes, str]:
    """The cubin, and the assembler's report."""
    from cupy.cuda.compiler import _NVRTCProgram

    log = io.StringIO()
    target = f"-arch=sm_{architecture}"
    options = (*kernels.OPTIONS, "-ftz=true", target, "--ptxas-options=-v", "--generate-line-info")
    with mock.patch.dict(os.environ, CUDA_CACHE_DISABLE="1"):  # a cached result reports nothing
        cubin = _NVRTCProgram(code, "kernel.cu", method="cubin").compile(options, log)[0]
    return cubin + b"\0", log.getvalue()  # CuPy may drop the last byte


def registers(code: str, architecture: int) -> dict[str, int]:
    report = compiled(code, architecture)[1]
    found = re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", report, re.DOTALL)
    return {kernel: int(count) for kernel, count in found}


@cache
def disassembled(code: str, architecture: int) -> dict[str, list[Instruction]]:
    """By kernel."""
    tool = next(f for f in files("nvidia-cuda-nvdisasm") or () if f.name == "nvdisasm").locate()
    with TemporaryDirectory() as folder:
        cubin = Path(folder, "kernel.cubin")
        cubin.write_bytes(compiled(code, architecture)[0])
        text = subprocess.check_output([tool, "-c", "-gi", cubin], text=True)
    _, *sections = re.split(r"^\.text\.(\w+):", text, flags=re.MULTILINE)
    return dict(zip(sections[::2], map(_instructions, sections[1::2]), strict=True))


def _instructions(text: str) -> list[Instruction]:
    instructions: list[Instruction] = []
    labels = {}
    places = ()  # which hold until new ones are noted
    noted = []
    for line in text.splitlines():
        if "//## File" in line:
            noted += [(Path(f).name, int(n)) for f, n in re.findall(r'"(.+?)", line (\d+)', line)]
        elif label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(instructions)
        elif found := _INSTRUCTION.search(line):
            places = tuple(noted) or places
            noted = []
            target = re.search(r"\.L\w+", found[2]) if found[1].startswith("BRA") else None
            instructions.append(Instruction(found[1], places, target and labels.get(target[0])))
    return instructions


def innermost_loops(instructions: list[Instruction]) -> list[list[Instruction]]:
    spans = [
        (one.jumps_back_to, at)
        for at, one in enumerate(instructions)
        if one.jumps_back_to is not None
    ]
    return [
        instructions[first : last + 1]
        for first, last in spans
        if not any(first < begin and end < last for begin, end in spans)
    ]
