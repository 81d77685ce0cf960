"""Write the manual's tables from the texts that `help()` shows: `python -m docs.fill`."""

import inspect
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path

from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor, Model, parameter_docs

PAGES = ("parameters.md", "methods.md")
_BLOCK = re.compile(r"(<!-- (\w+): written by docs/fill.py -->\n).*?(<!-- end -->)", re.DOTALL)
_ESTIMATORS = {
    "classifier": GPUBoostClassifier,
    "regressor": GPUBoostRegressor,
    "ranker": GPUBoostRanker,
}
_DEFAULTS = {field.name: field.default for kind in _ESTIMATORS.values() for field in fields(kind)}


def filled(page: str) -> str:
    """Return the text of a page, with each of its generated tables written anew."""
    return _BLOCK.sub(lambda block: f"{block[1]}\n{_tables()[block[2]]}\n\n{block[3]}", page)


def _tables() -> dict[str, str]:
    sections = ("TREES", "LOSSES", "DATA", "WATCHING")
    return {name.lower(): _parameters(getattr(parameter_docs, name)) for name in sections} | {
        "encoder": _meanings("Parameter", parameter_docs.ENCODER),
        "arguments": _meanings("Argument", parameter_docs.ARGUMENTS),
        "attributes": _meanings("Attribute", parameter_docs.ATTRIBUTES),
        "methods": _table(["Method", "Of", "Does"], _methods()),
    }


def _parameters(meanings: Mapping[str, str]) -> str:
    rows = []
    for name, meaning in meanings.items():
        default = (
            "the first that is listed"
            if name == "loss"
            else f"`{_DEFAULTS[name]!r}`".replace("'", '"')
        )
        rows.append([f"`{name}`", default, meaning])
    return _table(["Parameter", "Default", "Meaning"], rows)


def _meanings(heading: str, meanings: Mapping[str, str]) -> str:
    return _table([heading, "Meaning"], ([f"`{name}`", text] for name, text in meanings.items()))


def _methods() -> list[list[str]]:
    """Return a row for each public method. Classes whose method has the same text share a row."""
    owners: dict[tuple[str, str], list[str]] = {}
    arguments: dict[tuple[str, str], dict[str, None]] = {}
    for owner, kind in (_ESTIMATORS | {"`Model`": Model}).items():
        for name, method in inspect.getmembers(kind, inspect.isfunction):
            if parameter_docs.PARAMETERS_HEADING in (
                method.__doc__ or ""
            ) and method.__module__.startswith("gpuboost"):
                key = name, " ".join(parameter_docs.summary(method).split())
                owners.setdefault(key, []).append(owner)
                names = list(inspect.signature(method).parameters)[1:]
                arguments.setdefault(key, {}).update(dict.fromkeys(names))
    rows = []
    for (name, text), its_owners in sorted(owners.items()):
        shown = ", ".join(its_owners).replace(", ".join(_ESTIMATORS), "estimators")
        rows.append([f"`{name}({', '.join(arguments[name, text])})`", shown, text])
    return rows


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    for path in (Path(__file__).with_name(name) for name in PAGES):
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")
