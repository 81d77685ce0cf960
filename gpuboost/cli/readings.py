"""The ways in which text may spell a value, each an SQL expression of the text `v`.

A reading gives NULL for text that it does not fit.
"""

from gpuboost.cli.options import Dialect
from gpuboost.cli.text_files import literal

# In a column of categories, words such as "None" and "-" are more often real levels.
MISSING_LEVELS = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n")
# Digits that are a code: with a leading zero, or too many for a float.
CODE = r"regexp_full_match(v, '0\d+|\d{16,}')"
BOOLEAN = "CASE lower(v) WHEN 'true' THEN true WHEN 'false' THEN false END"

_DAYS = (
    *(mark.join(order) for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y")) for mark in "/.-"),
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%Y/%m/%d", "%Y.%m.%d"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
)
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")


def readings(kind: str, dialect: Dialect) -> dict[str, str]:
    """Each reading of a kind, under the option that would choose it."""
    if kind == "boolean":
        return {"": BOOLEAN}
    if kind == "number":
        if dialect.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be . or , but is {dialect.decimal!r}.")
        return {f"--decimal {mark}": _number(mark) for mark in dialect.decimal or ".,"}
    if kind == "time":
        return {"": f"try_strptime(v, [{', '.join(map(literal, _CLOCKS))}])::TIME"}
    if kind == "duration":
        return {"": "TRY_CAST(replace(v, ',', '') AS INTERVAL)"}
    iso = r"CASE WHEN regexp_matches(v, '^\d{4}-') THEN TRY_CAST(v AS TIMESTAMPTZ)::TIMESTAMP END"
    formats = [dialect.date_format] if dialect.date_format else _DAYS
    return {"": iso} | {
        f"--date-format '{day}'": f"coalesce({_date(day)}, {iso})" for day in formats
    }


def _number(mark: str) -> str:
    """With groups of thousands, a currency sign or a per cent sign, as spreadsheets show it."""
    group = "[" + {".": ",", ",": "."}[mark] + " '\u2019\u00a0\u202f]"
    bare = r"regexp_replace(replace(v, '−', '-'), '\pZ*\p{Sc}\pZ*', '')"  # noqa: RUF001
    bare = rf"regexp_replace(regexp_replace({bare}, '\pZ*%$', 'e-2'), '^\((.*)\)$', '-\1')"
    digits = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})?([{mark}]\d*)?([eE][+-]?\d+)?"
    fits = f"regexp_full_match({bare}, {literal(f'[+-]?({digits}|(?i:inf|infinity))')})"
    plain = f"replace(regexp_replace({bare}, {literal(group)}, '', 'g'), ',', '.')"
    simple = f"NOT regexp_matches(v, {literal(f'[^0-9{mark}-]')})"  # most cells, and much quicker
    text = f"CASE WHEN {simple} THEN replace(v, ',', '.') WHEN {fits} THEN {plain} END"
    return f"TRY_CAST({text} AS DOUBLE)"


def _date(day: str) -> str:
    formats = [day] if "%M" in day else [day, *(f"{day} {clock}" for clock in _CLOCKS)]
    parsed = f"try_strptime(v, [{', '.join(map(literal, formats))}])::TIMESTAMP"
    # %Y would take 24 for a year of the first century.
    return f"CASE WHEN regexp_matches(v, '\\d{{4}}') THEN {parsed} END" if "%Y" in day else parsed
