"""Converts one Python value to a number or a level, whichever library it came from."""

import datetime as dt
import math
from decimal import Decimal
from typing import Any, Literal

import numpy as np

Kind = Literal["number", "category", "datetime", "time", "duration", "ordinal", "text", "vector"]

CALENDAR = ("instant", "month", "day", "weekday", "hour")
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


def is_missing(value: object) -> bool:
    """Tell whether a value is None, NaN, NaT or pandas' NA."""
    if isinstance(value, float | np.floating | Decimal | np.datetime64 | np.timedelta64):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def level(value: object) -> str | None:
    """Return the level that a value stands for. 9, 9.0 and "9" are one, and "09" another."""
    if isinstance(value, str):
        return str.__str__(value)
    if is_missing(value):
        return None
    if isinstance(value, bool | np.bool_):
        return str(bool(value))
    if isinstance(value, dt.date | np.datetime64):
        return str(np.datetime64(round(seconds(value, "datetime") * 1e6), "us"))
    if isinstance(value, dt.timedelta | np.timedelta64):
        return f"{seconds(value, 'duration')}s"
    if isinstance(value, float | np.floating | Decimal):
        return str(int(value)) if math.isfinite(value) and value % 1 == 0 else repr(float(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def seconds(value: object, kind: Kind) -> float:
    """Return the seconds since 1970 in UTC for a date, since midnight for a time of day, or elapsed
    for a duration.

    A date without a zone counts as UTC.
    """
    value = getattr(value, "start_time", value)  # of a pandas period
    nanoseconds = getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0)
    if isinstance(value, np.datetime64 | np.timedelta64):
        if (kind == "datetime") == isinstance(value, np.datetime64):
            origin: Any = np.datetime64(0, "s") if kind == "datetime" else np.timedelta64(0, "s")
            span: Any = value - origin
            second = np.timedelta64(1, "s")
            return float(span // second + span % second / second)
    elif kind == "datetime" and isinstance(value, dt.date):
        moment = value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
        return _elapsed(moment.replace(tzinfo=moment.tzinfo or dt.UTC) - _EPOCH, nanoseconds)
    elif kind == "time" and isinstance(value, dt.time):
        return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
    elif kind == "duration" and isinstance(value, dt.timedelta):
        return _elapsed(value, nanoseconds)
    raise ValueError(value)


def _elapsed(span: dt.timedelta, nanoseconds: int) -> float:
    return span.days * 86400 + span.seconds + (span.microseconds * 1000 + nanoseconds) / 1e9


def is_zoned(cells: list) -> bool | None:
    """Tell whether the first typed time has a zone, or return None if there is no such time."""
    times = (cell for cell in cells if not isinstance(cell, str) and not is_missing(cell))
    return next((getattr(time, "tzinfo", None) is not None for time in times), None)


def number(value: object, kind: Kind, column: str) -> float:
    """Return a value that is not text as a float, which is NaN if it is missing."""
    if is_missing(value):
        return math.nan
    try:
        if kind == "number":
            if isinstance(value, np.datetime64 | np.timedelta64):
                raise TypeError(value)
            return float(value)  # type: ignore[arg-type]
        return seconds(value, kind)
    except (TypeError, ValueError):
        raise ValueError(f"Column {column!r} must hold a {kind}, but holds {value!r}.") from None


def calendar(instants: np.ndarray) -> list[np.ndarray]:
    """Return the inputs named in `CALENDAR` for seconds since 1970.

    All are in UTC, and Monday is weekday 0.
    """
    known = np.isfinite(instants)
    whole = np.floor(np.where(known, instants, 0)).astype(np.int64)
    days = (whole // 86400).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    parts = (
        months.astype(np.int64) % 12 + 1,
        (days - months).astype(np.int64) + 1,
        (days.astype(np.int64) + 3) % 7,
        whole % 86400 // 3600,
    )
    return [instants, *np.where(known, parts, np.nan)]
