"""Finds a column whose name differs only in letter case, spaces or underscores."""

import unicodedata
from collections.abc import Iterable, Sequence


def folded(name: str) -> str:
    """Return a name in lower case, without spaces or underscores."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", "").split())


def find_all(wanted: Iterable[str], names: Sequence[str], file: object) -> list[int]:
    """Return the position of each wanted name, preferring an exact match. Errors name `file`."""
    wanted = list(wanted)
    exact = {name: c for c, name in enumerate(names)}
    alike: dict[str, list[int]] = {}
    if not all(name in exact for name in wanted):
        for name, c in exact.items():
            alike.setdefault(folded(name), []).append(c)
    places = []
    for name in wanted:
        matches = [exact[name]] if name in exact else alike.get(folded(name), [])
        if len(matches) > 1:
            meant = [names[c] for c in matches]
            raise ValueError(f"In {file}, {name!r} could mean any of {meant}. Rename one.")
        if not matches:
            more = f" and {len(names) - 20} more" if len(names) > 20 else ""
            raise ValueError(f"{file} has no column {name!r}. It has {list(names[:20])}{more}.")
        places += matches
    return places
