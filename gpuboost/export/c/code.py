"""Writes constants and arrays as C declarations."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_PLAIN = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 _-+.,:()")
_SPECIAL_REALS = {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}
_A_LINE = 16
_LEAST_LENGTH = 2  # C has no empty array, and compilers warn of an index that dead code would take


class Range(NamedTuple):
    """The entries of an array from `first` to before `end`."""

    first: int = 0
    end: int = 0


class GrowingArray:
    """An array to which several owners append, each keeping the range of its own entries."""

    def __init__(self) -> None:
        self.values: list = []

    def add(self, values: Iterable) -> Range:
        """Append values, and return their range."""
        first = len(self.values)
        self.values += values
        return Range(first, len(self.values))


class CCode:
    """Collects the C declarations of a model's tables.

    A user's text reaches the file as a string only through `names`, which escapes it.
    """

    def __init__(self) -> None:
        self._lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self._lines)

    def constants(self, **values: int) -> None:
        """Define integer macros."""
        self._lines += (f"#define {name} {int(value)}" for name, value in values.items())

    def real(self, name: str, value: float) -> None:
        """Declare one double."""
        self._lines.append(f"static const double {name} = {value!r};")

    def ranges(self, **ranges: Range) -> None:
        """Declare constants of the type `Range`."""
        for name, one in ranges.items():
            self._lines.append(f"static const Range {name} = {_braced(one)};")

    def integers(self, **tables: ArrayLike) -> None:
        """Declare arrays, each of the narrowest type that C compares as a signed number."""
        for name, table in tables.items():
            values = np.ravel(table).astype(np.int64)
            least, most = values.min(initial=0), values.max(initial=0)
            kinds = (np.iinfo(one) for one in ("uint8", "int16", "uint16", "int32", "int64"))
            kind = next(one for one in kinds if one.min <= least and most <= one.max)
            self._array(f"static const {kind.dtype.name}_t {name}", [*map(str, values.tolist())])

    def reals(self, **tables: ArrayLike) -> None:
        """Declare arrays of doubles, with every digit."""
        for name, table in tables.items():
            texts = map(repr, np.ravel(table).astype(np.float64).tolist())
            self._array(f"static const double {name}", [_SPECIAL_REALS.get(t, t) for t in texts])

    def structs(self, kind: str, name: str, rows: Sequence[tuple], blank: tuple) -> None:
        """Declare an array of structs, whose members are integers and ranges."""
        self._array(f"static const {kind} {name}", [*map(_braced, rows)], _braced(blank), 1)

    def names(self, name: str, texts: Iterable[str]) -> None:
        """Define a public list of strings."""
        self._array(f"const char *const {name}", [*map(_literal, texts), "NULL"], "NULL", 1)

    def _array(self, start: str, cells: list[str], blank: str = "0", a_line: int = _A_LINE) -> None:
        cells += [blank] * (_LEAST_LENGTH - len(cells))
        lines = (",".join(cells[at : at + a_line]) for at in range(0, len(cells), a_line))
        self._lines += f"{start}[] = {{", ",\n".join(lines), "};"


def _braced(value: tuple | int) -> str:
    if isinstance(value, tuple):
        return "{" + ",".join(map(_braced, value)) + "}"
    return str(int(value))


def _literal(text: str) -> str:
    """Return text as a C string, with every byte that could mean something to C in octal."""
    encoded = text.encode(errors="surrogatepass").replace(b"\0", b"\xc0\x80")
    return '"' + "".join(chr(b) if b in _PLAIN else f"\\{b:03o}" for b in encoded) + '"'
