"""The shape of the source, which docs/architecture.md describes."""

import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parent.parent
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text(encoding="utf-8")
    )
    for path in (ROOT / "gpuboost").rglob("*.py")
}
# Each may import those before it. `Model` is the face of the three layers before it.
LAYERS = """
    limits parameter_docs other_libraries runtime cluster tables data model explain export
    model.model backends dataset validation problem metrics features engine training devices
    estimators plots cli __main__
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
