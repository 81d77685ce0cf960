import os
import shutil
import subprocess
import sys

import pytest

PIP = [sys.executable, "-m", "pip", "-q"]
ALONE = ["--no-deps", "--no-build-isolation", "--no-index"]
FIND = "from gpuboost.runtime import kernels; kernels.source('scan'); print(kernels.folder())"
USE = """
import gpuboost, os
from gpuboost.runtime import kernels
model = gpuboost.GPUBoostRegressor(n_estimators=9, learning_rate=1, device="cpu")
assert round(model.fit([[0.0], [1.0]] * 50, [0, 9] * 50).predict([[1.0]])[0]) == 9
assert "build_histograms" in kernels.source("histogram")
assert os.path.exists(os.path.join(gpuboost.__path__[0], "py.typed"))
model.model_.export_c("m.c")
from gpuboost.devices import known_answers
assert known_answers.stored()
print(kernels.folder())
"""


@pytest.fixture
def checkout(tmp_path, pytestconfig):
    root, copy = pytestconfig.rootpath, tmp_path / "checkout"
    for folder in ("gpuboost", "kernels"):
        shutil.copytree(root / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(root / file, copy)
    return copy


def kernels_used_by(site, script=USE, **environment):
    environment = os.environ | {"PYTHONPATH": str(site)} | environment
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, cwd=site.parent, env=environment, text=True).strip()


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder) for path in files}


def test_a_wheel_trains_and_predicts_where_nothing_can_be_written(checkout, tmp_path):
    site = tmp_path / "site"
    subprocess.run([*PIP, "wheel", *ALONE, "-w", tmp_path, checkout], check=True)
    wheel = next(tmp_path.glob("*.whl"))
    subprocess.run([*PIP, "install", *ALONE, "--no-compile", "-t", site, wheel], check=True)
    for package in list(site.rglob("__init__.py")):
        (package.parent / "__pycache__").touch()  # a file in its place stops even root
    nowhere = {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull, "NUMBA_CACHE_DIR": ""}
    assert kernels_used_by(site, **nowhere) == str(site / "gpuboost" / "kernels")


def test_an_install_from_git_has_every_file(checkout, tmp_path):
    site, git = tmp_path / "site", ["git", "-c", "user.name=test", "-c", "user.email="]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        subprocess.run([*git, *arguments], cwd=checkout, check=True)
    subprocess.run([*PIP, "install", *ALONE, "-t", site, f"git+{checkout.as_uri()}"], check=True)
    assert files_in(site / "gpuboost") == files_in(checkout / "gpuboost") | {
        "kernels" / path for path in files_in(checkout / "kernels")
    }
    assert kernels_used_by(site, FIND) == str(site / "gpuboost" / "kernels")


def test_an_uninstalled_checkout_finds_its_kernels(checkout):
    assert kernels_used_by(checkout, FIND) == str(checkout / "kernels")


@pytest.mark.parametrize(
    ("banner", "extras"),
    [
        ("| NVIDIA-SMI 550.54   Driver Version: 550.54   CUDA Version: 12.4 |", "[demo,cuda12]"),
        ("| NVIDIA-SMI 580.65   Driver Version: 580.65   CUDA Version: 13.0 |", "[demo,cuda13]"),
        ("| NVIDIA-SMI 610.43   KMD Version: 610.43   CUDA UMD Version: 13.3 |", "[demo,cuda13]"),
        ("", "[demo]"),
    ],
)
def test_make_installs_the_extra_that_suits_the_driver(banner, extras, tmp_path, pytestconfig):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{banner}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    command = ["make", "--dry-run", "--always-make", "demo"]
    assert extras in subprocess.check_output(
        command, cwd=pytestconfig.rootpath, env=environment, text=True
    )
