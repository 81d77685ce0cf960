import re
import shlex
from dataclasses import fields
from pathlib import Path

import matplotlib
import pytest

from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.cli import run

ROOT = Path(__file__).parent.parent
PAGES = {
    path.name: path.read_text(encoding="utf-8")
    for path in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
}
EXAMPLE = re.compile(r"^```python\n(.*?)^```|^\$ gpuboost ([^\n]*)", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if EXAMPLE.search(text)])
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    names = {}
    for code, command in EXAMPLE.findall(PAGES[page]):
        exec(compile(code, page, "exec"), names)
        assert not command or run(shlex.split(command)) == 0, command


def test_every_parameter_is_described():
    names = {
        field.name for kind in (GPUBoostClassifier, GPUBoostRegressor) for field in fields(kind)
    }
    assert {name for name in names if f"`{name}`" not in PAGES["parameters.md"]} == set()


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    folder = ROOT if page == "README.md" else ROOT / "docs"
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[page])
    assert [target for target in targets if not (folder / target).exists()] == []
