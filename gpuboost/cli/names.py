"""Finding a column whose name differs only in letter case, spaces or underscores."""

import re
import unicodedata
from collections.abc import Sequence


def folded(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def find(wanted: str, names: Sequence[str], file: object) -> str:
    matches = [wanted] if wanted in names else [n for n in names if folded(n) == folded(wanted)]
    if len(matches) > 1:
        raise ValueError(f"In {file}, {wanted!r} could mean any of {matches}. Rename one.")
    if not matches:
        more = f" and {len(names) - 20} more" if len(names) > 20 else ""
        raise ValueError(f"{file} has no column {wanted!r}. It has {list(names[:20])}{more}.")
    return matches[0]
