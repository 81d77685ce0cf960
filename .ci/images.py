"""Build the Dockerfile's images with Buildah, and fit and predict in each as its users would.

This needs root, Buildah and debootstrap, but no daemon and no image registry. The base images are
stand-ins that debootstrap makes of Debian 13, from the mirror that this machine's apt uses.
"""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.emulator.build import CACHE
from tests.mock_card import interpreter

ROOT = Path(__file__).resolve().parent.parent
SUITE = "trixie"  # python:3.13-slim is built on it, and its own Python is 3.13 too
OTHER_USER = 4321
COMPILED = "var/cache/numba"
ROWS = "shop,size,y\n" + "".join(f"a,{n % 7},no\nb,{n % 5},yes\n" for n in range(50))
PIP_SETTINGS = {"index-url", "trusted-host", "proxy", "cert", "timeout", "default-timeout"}
COMPILE_KERNELS = """
from cupy.cuda.compiler import _NVRTCProgram
from gpuboost.runtime import kernels

files = [path.stem for path in kernels.folder().glob("*.cu")]
assert files
for file in files:
    _NVRTCProgram(kernels.source(file), method="cubin").compile((*kernels.OPTIONS, "-arch=sm_75"))
"""


def output(*command: object) -> str:
    done = subprocess.run([*map(str, command)], text=True, capture_output=True)
    if done.returncode:
        sys.exit(f"{' '.join(done.args)} failed:\n{done.stdout[-3_000:]}{done.stderr[-3_000:]}")
    return done.stdout


class Buildah:
    """Keeps its images in a folder of their own."""

    def __init__(self, folder: Path) -> None:
        self._storage = ["--storage-driver", "vfs", "--root", folder / "images"]
        self._storage += ["--runroot", folder / "state"]
        os.environ["BUILDAH_ISOLATION"] = "chroot"

    def __call__(self, *arguments: object) -> str:
        return output("buildah", *self._storage, *arguments).strip()


def copy_package_settings(system: Path) -> None:
    """Let apt and pip in a stand-in reach what they reach from this machine."""
    proxies = re.findall(r"^Acquire::https?::Proxy .*", output("apt-config", "dump"), re.MULTILINE)
    (system / "etc/apt/apt.conf.d/proxy").write_text("\n".join(proxies))
    listed = output(sys.executable, "-m", "pip", "config", "list")
    lines = ["[global]"]
    settings = dict(re.findall(r"^(?:global|:env:)\.(.+?)=(.*)", listed, re.MULTILINE))
    for name in settings.keys() & PIP_SETTINGS:
        value = ast.literal_eval(settings[name])
        if name == "cert":
            shutil.copy(value, system / "etc/pip.pem")
            value = "/etc/pip.pem"
        lines.append(f"{name} = {' '.join(value.split())}")
    (system / "etc/pip.conf").write_text("\n".join(lines))


def bases(repository: str) -> list[str]:
    """Return the names of the Dockerfile's base images from one repository."""
    return re.findall(rf"^FROM ({repository}:\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)


def make_bases(buildah: Buildah) -> None:
    """Give each base a stand-in: a bare system for CUDA's, and one with Python for Python's."""
    debian = ["Label: Debian", "Identifier: Packages"]
    mirror = output("apt-get", "indextargets", "--format", "$(REPO_URI)", *debian).split()[0]
    container = buildah("from", "scratch")
    system = Path(buildah("mount", container))
    output("debootstrap", "--variant=minbase", SUITE, system, mirror)
    copy_package_settings(system)
    buildah("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", container)
    buildah("run", container, "apt-get", "clean")
    buildah("tag", buildah("commit", "--quiet", container), *bases("nvidia/cuda"))
    buildah("run", container, "apt-get", "install", "-y", "--no-install-recommends", "python3-venv")
    buildah("commit", "--quiet", "--rm", container, *bases("python"))


def lend_compiled_code(buildah: Buildah, folder: Path) -> None:
    """Put Numba's code in CUDA's stand-ins, so that their images do not compile the same again."""
    names = bases("nvidia/cuda")
    container = buildah("from", "--pull-never", names[0])
    buildah("copy", container, folder, f"/{COMPILED}")
    buildah("tag", buildah("commit", "--quiet", "--rm", container), *names)


class Container:
    def __init__(self, buildah: Buildah, image: str) -> None:
        self.buildah, self.name = buildah, buildah("from", "--pull-never", image)
        self.entrypoint = json.loads(buildah("inspect", self.name))["OCIv1"]["config"]["Entrypoint"]
        self.compiled = Path(buildah("mount", self.name), COMPILED)

    def run(self, options: list[str], *command: str) -> str:
        return self.buildah("run", *options, self.name, "--", *command)

    def gpuboost(self, options: list[str], arguments: str) -> str:
        """As `docker run OPTIONS IMAGE ARGUMENTS`."""
        return self.run(options, *self.entrypoint, *arguments.split())


def check_predictions(text: str) -> None:
    labels = [line.split(",")[0].strip('"') for line in text.splitlines()[1:]]
    assert labels == ["no", "yes"] * 50, text


def fit_and_predict(container: Container, data: Path) -> None:
    compiled = set(container.compiled.rglob("*"))
    as_other = ["--user", str(OTHER_USER), "-v", f"{data}:/data"]
    container.gpuboost(as_other, "fit rows.csv --target y")
    container.gpuboost(as_other, "predict model.gpb rows.csv -o out.csv")
    check_predictions((data / "out.csv").read_text())
    assert {(data / name).stat().st_uid for name in ("model.gpb", "out.csv")} == {OTHER_USER}

    # The image's own user, first in the image's own folder and then in a read-only mount.
    assert container.run([], "id", "-u") == "10001"
    beside = ["-v", f"{data}:/mnt:ro"]
    container.gpuboost(beside, "fit /mnt/rows.csv --target y")
    check_predictions(container.gpuboost(beside, "predict model.gpb /mnt/rows.csv"))
    read_only = ["-v", f"{data}:/data:ro"]
    container.gpuboost(read_only, "fit rows.csv --target y -o /tmp/model.gpb")
    for model in ("/tmp/model.gpb", "model.gpb"):
        check_predictions(container.gpuboost(read_only, f"predict {model} rows.csv"))
    added = set(container.compiled.rglob("*")) - compiled
    assert not added, f"The image had not compiled {sorted(path.name for path in added)}"


def train_on_mock_card(container: Container, data: Path) -> None:
    """The image's CuPy and NVRTC must pass the known-answer check, and give the CPU's model."""
    container.run([], "python", "-c", COMPILE_KERNELS)
    interpreter.library()  # the image has no compiler
    options = ["--user", str(OTHER_USER), "-v", f"{data}:/data", "--env", "PYTHONPATH=/mnt"]
    for folder in (ROOT / "tests", CACHE):
        options += ["-v", f"{folder}:/mnt/{folder.relative_to(ROOT)}:ro"]
    predictions = set()
    for device in ("cuda", "cpu"):
        fit = (
            f"gpuboost fit rows.csv --target y --n-estimators 30 --device {device} -o {device}.gpb"
        )
        container.run(options, "python", "-m", "tests.mock_card", *fit.split())
        predictions.add(container.gpuboost(options, f"predict {device}.gpb rows.csv"))
    assert len(predictions) == 1


def check_image(buildah: Buildah, options: list[str], folder: Path) -> None:
    buildah("build", "--pull-never", "--tag", "gpuboost", *options, ROOT)
    container = Container(buildah, "gpuboost")
    with TemporaryDirectory(dir=folder) as name:
        data = Path(name)
        (data / "rows.csv").write_text(ROWS)
        data.chmod(0o755)
        os.chown(data, OTHER_USER, OTHER_USER)
        fit_and_predict(container, data)
        if "cpu" in options:
            assert "cupy" not in container.run([], "pip", "list")
            lend_compiled_code(buildah, container.compiled)
        else:
            train_on_mock_card(container, data)
    buildah("rm", container.name)
    buildah("rmi", "gpuboost")


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        buildah = Buildah(folder)
        make_bases(buildah)
        # Buildah 1.28 does not see the default of CUDA when it chooses the stages to build.
        for options in (["--target", "cpu"], *(["--build-arg", f"CUDA={n}"] for n in (13, 12))):
            check_image(buildah, options, folder)
            print("Built and ran:", "docker build", *options, ".", flush=True)


if __name__ == "__main__":
    main()
