import re
import shlex
from dataclasses import fields
from pathlib import Path

import matplotlib
import pytest

from docs import fill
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
        if "import onnxruntime" in code:
            pytest.importorskip("onnxruntime")
        exec(compile(code, page, "exec"), names)
        assert not command or run(shlex.split(command)) == 0, command


def test_every_parameter_is_described():
    names = {
        field.name for kind in (GPUBoostClassifier, GPUBoostRegressor) for field in fields(kind)
    }
    assert {name for name in names if f"`{name}`" not in PAGES["parameters.md"]} == set()


@pytest.mark.parametrize("page", fill.PAGES)
def test_the_tables_say_what_help_says(page):
    assert fill.filled(PAGES[page]) == PAGES[page], "run `python -m docs.fill`"


def test_every_foreign_parameter_on_the_migration_page_gets_an_error_with_ours():
    table = PAGES["migration.md"].partition("## Parameters")[2].partition("##")[0]
    rows = [re.findall(r"`(\w+)`", line) for line in table.splitlines() if line.startswith("| `")]
    known = GPUBoostClassifier().get_params() | GPUBoostRegressor().get_params()
    pairs = [(row[0], theirs) for row in rows for theirs in row[1:] if theirs not in known]
    assert len(pairs) > 20
    for ours, theirs in pairs:
        with pytest.raises(TypeError, match=f"'{theirs}'. .*{ours}"):
            GPUBoostClassifier(**{theirs: 1})


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    folder = ROOT if page == "README.md" else ROOT / "docs"
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", PAGES[page]):
        target = folder / (file or page)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", PAGES[target.name], re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings
            ]


@pytest.mark.parametrize("page", PAGES)
def test_the_source_files_that_a_page_names_exist(page):
    paths = re.findall(r"`(\w[\w/]*(?:/\w+\.(?:py|cu|cuh|c|json)|/))`", PAGES[page])
    missing = [
        path
        for path in paths
        if not any((folder / path).exists() for folder in (ROOT, ROOT / "gpuboost"))
    ]
    assert missing == []
