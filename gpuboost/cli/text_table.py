"""Typed columns from a text file. A column takes the reading that fits all of its cells."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa

from gpuboost.cli import text_files
from gpuboost.cli.options import Dialect
from gpuboost.cli.readings import BOOLEAN, CODE, MISSING_LEVELS, readings
from gpuboost.cli.text_files import literal
from gpuboost.data import values
from gpuboost.data.inference import FEW_LEVELS, STRAY_WORDS
from gpuboost.data.schema import Field
from gpuboost.data.sources import BATCH_CELLS

_GUESSED_KINDS = ("number", "boolean", "datetime", "time")
_STRAY_SHARE = 0.05  # text in more of its rows than this makes a column one of codes
_SAMPLE = 2_000  # rows that rule out most readings before a whole column is tried


class TextTable:
    def __init__(self, db: Any, path: Path, dialect: Dialect, header: list[str]) -> None:
        self.db, self.path, self.dialect = db, path, dialect
        self.cells = {name: f"c{c}" for c, name in enumerate(header) if name}
        self.names = list(self.cells)

    def batches(self, wanted: Sequence[tuple[str, Field | str]]) -> Iterator[list[pa.Array]]:
        """Each column as a model's field; or as "text", as a "category", or as it looks ("auto").

        Every cell is checked before the first batch.
        """
        fitting = [(name, self._readings(name, how)) for name, how in wanted]
        certain = {option for _, found in fitting if len(found) == 1 for option in found}
        selected = [_of(self._settled(*one, certain), self.cells[one[0]]) for one in fitting]
        reader = self.db.sql(f"SELECT {', '.join(selected)} FROM cells")
        for batch in reader.to_arrow_reader(max(1, BATCH_CELLS // 8 // len(wanted))):
            yield [
                self._as_levels(column, how)
                if isinstance(how, Field) and how.kind == "category"
                else column
                for column, (_, how) in zip(batch.columns, wanted, strict=True)
            ]

    def _readings(self, name: str, how: Field | str) -> dict[str, str]:
        if how == "auto":
            return self._guessed(name)
        if how == "category":
            level = "nfc_normalize(replace(v, chr(160), ' '))"
            return {"": f"CASE WHEN NOT {self._missing(MISSING_LEVELS)} THEN {level} END"}
        if isinstance(how, str) or how.kind == "category":
            return {"": "v"}
        tried = readings(how.kind, self.dialect)
        if how.kind == "number":
            tried = {
                option: f"coalesce({sql}, ({BOOLEAN})::DOUBLE)" for option, sql in tried.items()
            }
        found, closest = self._fitting(name, tried)
        if not found:
            raise ValueError(self._misfit(name, how.kind, closest))
        return found

    def _guessed(self, name: str) -> dict[str, str]:
        for kind in _GUESSED_KINDS:
            tried = readings(kind, self.dialect)
            *hits, n_sampled = self._count(name, [*tried.values(), "v"], _SAMPLE)
            likely = {
                o: sql
                for (o, sql), n in zip(tried.items(), hits, strict=True)
                if 2 * n >= n_sampled
            }
            if not likely:
                continue
            found, closest = self._fitting(name, likely)
            if found:
                is_code = kind == "number" and self._count(name, [f"nullif({CODE}, false)"])[0]
                return self._readings(name, "category") if is_code else found
            word = f"CASE WHEN {closest} IS NULL THEN v END"
            counts = [f"DISTINCT {closest}", f"DISTINCT {word}", word, "v"]
            n_values, n_words, n_strays, n_cells = self._count(name, counts)
            if n_values > FEW_LEVELS and (
                n_words <= STRAY_WORDS or n_strays <= _STRAY_SHARE * n_cells
            ):
                cure = f" If its values are categories, add --categorical {name!r}."
                raise ValueError(self._misfit(name, kind, closest) + cure)
        return self._readings(name, "category")

    def _fitting(self, name: str, tried: Mapping[str, str]) -> tuple[dict[str, str], str]:
        """The readings that fit every cell, and the one that fits most."""
        *hits, n_cells = self._count(name, [*tried.values(), "v"])
        present = f"CASE WHEN NOT {self._missing(values.MISSING_WORDS)} THEN {{}} END"
        found = {
            o: present.replace("{}", sql)
            for (o, sql), n in zip(tried.items(), hits, strict=True)
            if n == n_cells
        }
        return found, [*tried.values()][hits.index(max(hits))]

    def _settled(self, name: str, found: dict[str, str], certain: set[str]) -> str:
        """Of several readings, the one that other columns need; or any, if they agree."""
        found = {option: found[option] for option in found if option and option in certain} or found
        (option, first), *others = found.items()
        for other_option, other in others if option else ():
            differing = self._first(name, f"{first} <> {other}")
            # With no sign of a decimal comma in the file, 1.234 is what it seems.
            if differing and not (option == "--decimal ." and "," not in differing[1]):
                raise ValueError(
                    f"{self.path}: {differing[1]!r} in column {name!r}, data row {differing[0]}, "
                    f"can be read in two ways. Add {option} or {other_option}"
                )
        return first

    def _misfit(self, name: str, kind: str, reading: str) -> str:
        row, text = self._first(name, f"{reading} IS NULL")
        option = {"number": ", or set --decimal", "datetime": ", or set --date-format"}.get(
            kind, ""
        )
        return (
            f"{self.path}: column {name!r} holds {text[:60]!r} in data row {row}, where a {kind} "
            f"is expected. Correct it, or name it with --missing{option}."
        )

    def _missing(self, usual: Sequence[str]) -> str:
        words = ["", *self.dialect.missing] if self.dialect.missing else [*usual, *MISSING_LEVELS]
        return f"lower(v) IN ({', '.join(literal(word.lower()) for word in words)})"

    def _present(self, name: str) -> str:
        missing = self._missing(values.MISSING_WORDS)
        return f"(SELECT rowid AS r, {self.cells[name]} AS v FROM cells WHERE NOT {missing})"

    def _count(self, name: str, expressions: list[str], limit: int | None = None) -> list[int]:
        rows = f"(FROM {self._present(name)} LIMIT {limit or 'ALL'})"
        return self.db.sql(
            f"SELECT {', '.join(f'count({e})' for e in expressions)} FROM {rows}"
        ).fetchall()[0]

    def _first(self, name: str, condition: str) -> Any:
        query = f"SELECT r + 1, v FROM {self._present(name)} WHERE {condition} LIMIT 1"
        return next(iter(self.db.sql(query).fetchall()), None)

    def _as_levels(self, column: pa.Array, field: Field) -> pa.Array:
        """Text that is one of the model's levels stays so. Other text may spell one."""
        encoded = column.dictionary_encode()
        words = self.dialect.missing or (*values.MISSING_WORDS, *MISSING_LEVELS)
        missing = {"", *(word.lower() for word in words)}
        texts = encoded.dictionary.to_pylist()
        spellings = {} if all(t in field.codes for t in texts) else _spellings(field)
        levels = [
            t if t in field.codes else None if t.lower() in missing else spellings.get(_plain(t), t)
            for t in texts
        ]
        return pa.array(levels, pa.string()).take(encoded.indices)


def _of(reading: str, column: str) -> str:
    return f"list_transform([{column}], lambda v: {reading})[1]"


def _plain(text: str) -> str:
    """One form for 9 and 9.0, for TRUE and true, and for texts that look the same."""
    text = unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()
    whole, point, fraction = text.partition(".")
    if point and whole.lstrip("-").isdigit() and not fraction.strip("0"):
        return whole
    return text.title() if text.lower() in ("true", "false") else text


def _spellings(field: Field) -> dict[str, str]:
    return {_plain(level): level for level in field.levels if level is not None}


@contextmanager
def open_text(path: Path, dialect: Dialect, known: Sequence[str]) -> Iterator[TextTable]:
    with TemporaryDirectory(prefix="gpuboost-") as scratch:
        settings: Any = {"autoinstall_known_extensions": False, "memory_limit": "2GB"}
        try:
            with duckdb.connect(Path(scratch, "table.db"), config=settings) as db:
                db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
                yield TextTable(
                    db, path, dialect, text_files.load(db, path, dialect, known, Path(scratch))
                )
        except duckdb.Error as error:
            raise ValueError(f"{path} cannot be read: {str(error).splitlines()[0]}") from None
