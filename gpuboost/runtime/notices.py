"""Issues warnings, or collects them so that a worker can send them to the user's process."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def warn(message: str) -> None:
    """Warn the user, unless this thread is `collecting`."""
    collected = _collected.get()
    if collected is None:
        warnings.warn(message, stacklevel=3)
    else:
        collected.append(message)


@contextmanager
def collecting() -> Iterator[list[str]]:
    """Yield a list that receives this thread's warnings, in place of the user."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)
