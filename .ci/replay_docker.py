"""Repeat the Dockerfile's COPY and pip steps in fresh venvs, and try what they install.

This needs no Docker engine, and says nothing about the base images.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
COMPILE = """
import sys
from pathlib import Path
from cuda.pathfinder import find_nvidia_header_directory
from cupy.cuda.compiler import _NVRTCProgram
from gpuboost.runtime import kernels

files = [path.stem for path in kernels.folder().glob("*.cu")]
for file in files:
    _NVRTCProgram(kernels.source(file), method="cubin").compile((*kernels.OPTIONS, "-arch=sm_75"))
maps = Path("/proc/self/maps").read_text().split()
nvrtc = {word for word in maps if "libnvrtc" in word}
for path in (*nvrtc, find_nvidia_header_directory("cudart"), str(kernels.folder())):
    assert path.startswith(sys.prefix), f"{path} does not come from pip"
assert files and nvrtc
"""


def install(stage: str, cuda: str, folder: Path) -> Path:
    """The `bin` folder of the stage's venv."""
    stages = (ROOT / "Dockerfile").read_text().split("\nFROM ")
    (text,) = (one for one in stages if one.partition("\n")[0].endswith(f" AS {stage}"))
    for *sources, target in map(str.split, re.findall(r"^COPY (.*)", text, re.MULTILINE)):
        for source in sources:
            copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
            copy(ROOT / source, folder / target)
    (command,) = re.findall(r"^RUN (.*pip install.*)", text, re.MULTILINE)
    environment = os.environ | {"CUDA": cuda, "PIP_QUIET": "2", "PIP_NO_COMPILE": "false"}
    command = command.replace("/opt/venv", str(folder / "venv"))
    subprocess.run(command, shell=True, cwd=folder, env=environment, check=True)
    return folder / "venv" / "bin"


def main() -> None:
    with TemporaryDirectory() as work:
        Path(work, "rows.csv").write_text("shop,size,y\n" + "a,1,no\nb,2,yes\n" * 50)

        def run(*command: str | Path) -> str:
            return subprocess.check_output(command, cwd=work, text=True)

        for stage, cuda in (("gpu", "12"), ("gpu", "13"), ("cpu", "")):
            with TemporaryDirectory() as folder:
                tools = install(stage, cuda, Path(folder))
                if cuda:
                    run(tools / "python", "-c", COMPILE)
                if cuda == "13":
                    run(tools / "gpuboost", "fit", "rows.csv", "--target", "y")
                if not cuda:
                    assert "cupy" not in run(tools / "pip", "list")
                    lines = run(tools / "gpuboost", "predict", "model.gpb", "rows.csv").splitlines()
                    assert [line.split(",")[0] for line in lines[1:3]] == ['"no"', '"yes"']
                print(f"Replayed the stage {stage} {cuda}")


if __name__ == "__main__":
    main()
