import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numba
import numpy as np
import pytest

from gpuboost.backends.structs import Measurement, Rows
from gpuboost.runtime import declarations, float32, jit
from gpuboost.runtime.launcher import Launcher

DECLARED = """
from enum import IntEnum
from typing import Final, NamedTuple
from gpuboost.runtime.declarations import F32, Long, struct

HUGE: Final = 1 << 32
PRIVATE = 3
class Side(IntEnum):
    LEFT = 0
    RIGHT = 5
@struct
class Example(NamedTuple):
    flag: bool
    values: F32
    count: Long
"""


def test_the_kernels_get_structs_enums_and_constants_from_python(monkeypatch):
    module = ModuleType("gpuboost.example")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr(declarations, "STRUCTS", {})
    exec(DECLARED, vars(module))
    assert declarations.header("example.py").splitlines() == [
        "constexpr i64 HUGE = 4294967296;",
        "namespace Side { enum { LEFT = 0, RIGHT = 5 }; }",
        "struct Example { i32 flag; f32* values; i64 count; };",
        'static_assert(sizeof(Example) == 24, "the layout of Example");',  # with 4 bytes of padding
    ]


def test_a_struct_is_checked_field_by_field(gpu):
    launcher = Launcher(0)
    order = launcher.put(np.arange(8))
    job = Measurement(launcher.put(np.zeros(1)), 0, 0, 0, 8, 1, 0, 0, False)
    rows = Rows(launcher.put(np.zeros(8)), None, False, 1, 8, 8)
    with pytest.raises(TypeError, match="rows: targets must be a C-ordered device array of f32"):
        launcher.over("ranking_metrics.weights_by_label", 8, job, rows, 0, order, order)
    with pytest.raises(TypeError, match="rows must be a Rows"):
        launcher.over("ranking_metrics.weights_by_label", 8, job, job, 0, order, order)


def test_the_float32_exponential_is_right_to_two_places_in_the_last():
    x = np.linspace(-80, 80, 100_001, dtype=np.float32)
    exp32 = float32.exp32
    found = numba.njit(lambda values: [exp32(value) for value in values])(x)
    assert found == pytest.approx(np.exp(x.astype(np.float64)), rel=2.4e-7, abs=0)


def test_compiled_code_lives_only_where_the_cache_looks_for_changes(pytestconfig):
    package = pytestconfig.rootpath / "gpuboost"
    users = {
        p.relative_to(package).parts[0]
        for p in package.rglob("*.py")
        if "runtime.jit" in p.read_text()
    }
    assert {"backends", "model"} <= users <= set(jit.COMPILED_FOLDERS)


def test_a_kept_cache_notices_a_change_to_an_inlined_file(tmp_path, pytestconfig):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(pytestconfig.rootpath / "gpuboost", tmp_path / "gpuboost", ignore=ignored)
    script = (
        "import numpy; from gpuboost.model import links\n"
        "print(links.apply_link(links.Link.MULTILABEL, numpy.zeros((1, 1))).item())\n"
        "print(len(links._apply.stats.cache_hits))"
    )

    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert [run(), run()] == [["0.5", "0"], ["0.5", "1"]]
    inlined = Path(tmp_path, "gpuboost/runtime/arithmetic.py")
    inlined.write_text(inlined.read_text().replace("1.0 / (1.0 + exp", "1.0 / (3.0 + exp"))
    assert run() == ["0.25", "0"]


def test_a_launch_with_wrong_arguments_is_refused(gpu):
    launcher = Launcher(0)
    keys = launcher.put(np.arange(8))
    with pytest.raises(TypeError, match="takes 3 arguments"):
        launcher.over("levels.mark_new_keys", 8, keys, 8)
    with pytest.raises(TypeError, match="n must be an integer"):
        launcher.over("levels.mark_new_keys", 8, keys, 8.0, keys)
    for wrong in (np.arange(8), keys[::2], keys.astype(np.int32)):
        with pytest.raises(TypeError, match="sorted must be a C-ordered device array of i64"):
            launcher.over("levels.mark_new_keys", 8, wrong, 8, keys)
