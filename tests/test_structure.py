"""The shape of the source, which docs/architecture.md describes."""

import ast
import graphlib
import re
from pathlib import Path

from gpuboost.runtime import kernels

ROOT = Path(__file__).parent.parent
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text(encoding="utf-8")
    )
    for path in (ROOT / "gpuboost").rglob("*.py")
}
# Each may import those before it. `Model` is the face of the three layers before it.
LAYERS = """
    limits descriptions peers runtime cluster tables data model explain export model.model scores
    backends dataset validation problem features engine training devices estimators plots cli
    __main__
""".split()  # noqa: SIM905


def imports(module):
    """Wherever in the file they stand. The package's own module imports nothing until asked."""
    found = set()
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.ImportFrom):
            named = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in TREES else node.module for name in named}
        elif isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
    return found & TREES.keys() - {"gpuboost"}


def layer(module):
    name = module.removeprefix("gpuboost.")
    return LAYERS.index(name if name in LAYERS else name.partition(".")[0])


def test_no_import_runs_upward():
    modules = TREES.keys() - {"gpuboost"}
    assert [
        (one, other) for one in modules for other in imports(one) if layer(other) > layer(one)
    ] == []


def test_imports_make_no_cycle():
    order = [
        *graphlib.TopologicalSorter({module: imports(module) for module in TREES}).static_order()
    ]
    assert order.index("gpuboost.tables.sources") < order.index("gpuboost.tables.frames")


def test_nothing_takes_ten_positional_arguments():
    counts = {
        f"{module}.{node.name}": len(node.args.posonlyargs + node.args.args)
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    }
    for path in kernels.folder().glob("*.cu"):
        counts |= {name: len(found) for name, found in kernels.signatures(path.stem).items()}
    assert {name: count for name, count in counts.items() if count >= 10} == {}


def test_no_folder_of_the_package_but_the_twins_has_over_14_files():
    folders = (path.parent for path in (ROOT / "gpuboost").rglob("__init__.py"))
    assert {folder.name for folder in folders if len([*folder.glob("*.py")]) > 14} <= {
        "cpu",
        "cuda",
    }


def test_types_are_real():
    texts = (path.read_text(encoding="utf-8") for path in (ROOT / "gpuboost").rglob("*.py"))
    assert sum(len(re.findall(r"\bAny\b", text)) for text in texts) < 200
