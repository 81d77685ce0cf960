"""Warnings, which a worker collects for the user's process."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def warn(message: str) -> None:
    collected = _collected.get()
    if collected is None:
        warnings.warn(message, stacklevel=3)
    else:
        collected.append(message)


@contextmanager
def collecting() -> Iterator[list[str]]:
    """Those of this thread."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)
