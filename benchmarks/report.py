"""Writing results with what they were measured on."""

import hashlib
import json
import os
import platform
import subprocess
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from gpuboost.runtime.machine.codegen import has_feature

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks" / "results"
_PACKAGES = (
    "numpy",
    "numba",
    "cupy",
    "catboost",
    "lightgbm",
    "xgboost",
    "sklearn",
    "pandas",
    "pyarrow",
    "distributed",
)


@cache
def provenance() -> dict[str, Any]:
    """`sources` identifies the code where there is no git history to give a commit."""
    files = sorted([*ROOT.glob("gpuboost/**/*.py"), *ROOT.glob("kernels/*.cu*")])
    owners = metadata.packages_distributions()
    return {
        "instructions": _instruction_set(),
        "commit": _commit(),
        "sources": hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:16],
        "cpu": f"{_cpu_name()}, {os.cpu_count()} cores",
        "python": platform.python_version(),
        "versions": {n: metadata.version(owners[n][0]) for n in _PACKAGES if n in owners},
    }


def save(path: Path, results: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(provenance() | results, indent=1) + "\n")


def save_tables(path: Path, tables: dict[str, tuple[list[str], list[list]]]) -> None:
    """Save and print each header with its rows."""
    records = {
        name: [dict(zip(header, row, strict=True)) for row in rows]
        for name, (header, rows) in tables.items()
    }
    save(path, records)
    print(*(table(*one) for one in tables.values()), sep="\n\n")


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """As Markdown."""
    lines = [header, ["---"] * len(header), *([*map(_cell, row)] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 1e4 else f"{value:.4g}"
    return "" if value is None else str(value)


def _instruction_set() -> str:
    if has_feature("avx512f"):
        return "AVX-512"
    return "AVX2" if has_feature("avx2") else "other"


def _commit() -> str | None:
    if not (ROOT / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip() or None


def _cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines() if platform.system() == "Linux" else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()
