"""Arguments and groups of options that several commands take."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from gpuboost.runtime.files import check_writable
from gpuboost.tables.fields import Reading

ModelFile = Annotated[Path, typer.Argument(help="A model that `gpuboost fit` saved.")]
DataFile = Annotated[
    Path, typer.Argument(help="CSV or TSV, compressed or not; or a Parquet file or folder.")
]
Offset = Annotated[
    str | None, Option(help="A column to add to the raw output, or 0 to add nothing.")
]
DropMissing = Annotated[
    bool, Option("--drop-missing-target", help="Leave out the rows that have no target.")
]
Jobs = Annotated[int | None, Option(help="The number of threads; by default one for each core.")]


@dataclass(frozen=True)
class Dialect:
    """The options that say how a text file is written."""

    encoding: Annotated[str, Option(help="The file's encoding, such as cp1252.")] = "utf-8"
    delimiter: Annotated[str | None, Option(help="The separator, if not , ; | or tab.")] = None
    header: Annotated[
        bool, Option(help="With --no-header, name columns x0, x1, ... or by position: 0, 1, -1.")
    ] = True
    decimal: Annotated[str | None, Option(help="The decimal mark: . or ,")] = None
    date_format: Annotated[str | None, Option(help="The dates' format, as %d/%m/%Y.")] = None
    missing: Annotated[
        list[str] | None,
        Option(help="A spelling of a missing value, in place of the usual ones. Repeatable."),
    ] = None

    def reading(self) -> Reading:
        """Return the decimal mark, the date format and the missing words that were given."""
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be . or , but is {self.decimal!r}.")
        words = tuple(word.strip().lower() for word in self.missing) if self.missing else None
        return Reading(self.decimal, self.date_format, words)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show each keyword-only parameter, a dataclass, to Typer as one option for each field."""
    own = inspect.signature(command).parameters.values()
    groups = {one.name: one.annotation for one in own if one.kind == one.KEYWORD_ONLY}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def gathered(**given: Any) -> None:
        built = {n: groups[n](**{f: given.pop(f) for f in fields[n]}) for n in groups}
        command(**given, **built)

    shown = [one for one in own if one.name not in groups]
    shown += [field for group in fields.values() for field in group.values()]
    gathered.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    gathered.__annotations__ = {one.name: one.annotation for one in shown}
    return gathered


def refuse_overwriting(output: Path | None, *inputs: Path | None) -> None:
    """Refuse an output that cannot be written or is also an input, before any long work."""
    if output is None:
        return
    check_writable(output)
    for path in inputs:
        if path and path.exists() and output.exists() and output.samefile(path):
            raise ValueError(f"The output {output} is also an input. Choose another name.")
