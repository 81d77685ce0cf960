"""Everything worth doing on a GPU, offline: the checks and the timings, in 8 minutes each."""

import json
import os
import signal
import subprocess
import sys
import time
from argparse import ArgumentParser
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks import libraries, report
from gpuboost.devices.inventory import inventory

GROUP_SECONDS = 480  # the limits of a group's parts add up to no more
TIMINGS = "trees", "kernels", "sweep", "shap", "peers", "default fits"  # the rest are checks


class Part(NamedTuple):
    command: list[str]  # "{}" stands for the file that takes its figures
    seconds: int  # its limit


def parts(emulate: bool) -> dict[str, Part]:
    def own(name: str, rows: int) -> list[str]:
        card = ["tests.mock_card"] if emulate else []
        size = 200 if emulate else rows
        return [sys.executable, "-m", *card, "benchmarks.gpu_parts", name, str(size), "{}"]

    tests = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/kernels"]
    if find_spec("xdist"):
        tests += ["-n", "auto"]
    # CuPy provokes API errors and handles them, which the sanitizer would count.
    sanitizer = ["compute-sanitizer", "--error-exitcode", "1"]
    sanitizer += ["--report-api-errors", "no", "--tool"]
    found = {
        "known answers": Part(own("known_answers", 0), 60),
        "tests": Part(tests, 165),
        "parity": Part(own("parity", 50_000), 70),
        "long parity": Part(own("long_parity", 5_000_000), 50),
        "workers": Part(own("workers", 50_000), 30),
        "trees": Part(own("trees", 10_000_000), 50),
        "kernels": Part(own("kernels", 10_000_000), 40),
        "memcheck": Part([*sanitizer, "memcheck", *own("small_fits", 2_000)], 45),
        "racecheck": Part([*sanitizer, "racecheck", *own("small_fits", 500)], 60),
        "sweep": Part(own("sweep", 10_000_000), 50),
        "shap": Part(own("shap", 200_000), 40),
    }
    if emulate:  # the sanitizer needs a card
        found["memcheck"] = Part(own("small_fits", 0), 45)
        del found["racecheck"]
    elif peers := libraries.installed(("xgboost", "catboost")):
        speed = [sys.executable, "-m", "benchmarks.speed", "--shapes", "tall", "--trees", "200"]
        contenders = ["gpuboost", "gpuboost ordered", *peers]
        if "catboost" in peers:
            contenders.append("catboost ordered")
        options = ["--repeats", "1", "--output", "{}", "--contenders", *contenders]
        found["peers"] = Part(speed + options, 150)
        found["default fits"] = Part(own("default_fits", 10_000_000), 150)
    return found


def chosen(words: list[str], offered: dict[str, Part]) -> list[str]:
    """Return the names of the parts that `words` ask for, by their own names or by group."""
    groups = {
        "checks": [name for name in offered if name not in TIMINGS],
        "timings": [name for name in offered if name in TIMINGS],
    }
    return [name for word in words for name in groups.get(word, [word])]


def _earlier_parts(path: Path, about: dict[str, str]) -> dict[str, dict]:
    """Return the results that a file holds, if they are of the same code on the same card."""
    saved = json.loads(path.read_text()) if path.exists() else {}
    same = about | {"sources": report.provenance()["sources"]}
    return saved["parts"] if all(saved.get(key) == same[key] for key in same) else {}


def run(command: list[str], seconds: float) -> dict[str, Any]:
    began = time.perf_counter()
    with TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        figures = Path(folder, "figures.json")
        command = [str(figures) if word == "{}" else word for word in command]
        try:
            process = subprocess.Popen(
                command, cwd=report.ROOT, stdout=log, stderr=log, start_new_session=True
            )
        except OSError as error:
            return {"passed": False, "output": str(error)}
        try:
            status: int | str = process.wait(seconds)
        except subprocess.TimeoutExpired:
            status = "out of time"
        finally:
            with suppress(ProcessLookupError):  # its children too, which may hold the card
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        found = json.loads(figures.read_text()) if figures.exists() else {}
        log.seek(0)
        found |= {"status": status, "passed": status == 0 and found.get("passed", True)}
        return found | {"seconds": time.perf_counter() - began, "output": log.read()[-3_000:]}


def main(arguments: list[str] | None = None) -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--emulate", action="store_true", help="rehearse at tiny sizes, on the CPU")
    parser.add_argument("--parts", nargs="+", default=["checks", "timings"], help="parts or groups")
    parser.add_argument("--commit", help="to record, where the tree has no git history")
    parser.add_argument("--output", type=Path, help="by default in benchmarks/results")
    options = parser.parse_args(arguments)
    machine = inventory()
    if not (machine.cards or options.emulate):
        parser.error("no GPU was found; --emulate rehearses without one")
    offered = parts(options.emulate)
    names = chosen(options.parts, offered)
    if unknown := set(names) - set(offered):
        parser.error(f"no part is called {unknown.pop()}; there are {', '.join(offered)}")
    card = "a mock: its times say nothing of a GPU" if options.emulate else machine.cards[0].name
    default = Path("build/rehearsal.json") if options.emulate else report.RESULTS / "gpu-check.json"
    about = {"card": card, "driver": machine.driver}
    if options.commit:
        about["commit"] = options.commit
    output = options.output or default
    results = _earlier_parts(output, about)
    for name in names:
        results[name] = run(*offered[name])
        print(f"{name}: {'passed' if results[name]['passed'] else 'FAILED'}", flush=True)
        report.save(output, about | {"parts": results})
    return int(not all(results[name]["passed"] for name in names))


if __name__ == "__main__":
    sys.exit(main())
