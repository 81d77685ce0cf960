"""Threads for compiled code that has released the GIL.

Numba's own parallel layers are each unsafe under either fork or concurrent callers.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Generic, TypeVar

import numba

from gpuboost.runtime import container

_Result = TypeVar("_Result")

# Waking a thread takes tens of microseconds, so it must be given at least this much to do.
MIN_NANOSECONDS_PER_THREAD = 200_000


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(256, thread_name_prefix="gpuboost")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


_helper = threading.local()


def _helping(interrupt: threading.Event, function: Callable[..., _Result], call: tuple) -> _Result:
    _helper.interrupt = interrupt
    return function(*call)


def start_helper(function: Callable[..., object], *args: object) -> None:
    """Start a call that nobody waits for, since its work gets done with or without it."""
    _pool().submit(function, *args)


def check_interrupt() -> None:
    """Raise KeyboardInterrupt in a helper thread if the main one got Ctrl-C or failed.

    A long loop calls this now and then.
    """
    interrupt = getattr(_helper, "interrupt", None)
    if interrupt and interrupt.is_set():
        raise KeyboardInterrupt


class lazy(Generic[_Result]):
    """A property that is computed once. `functools.cached_property` of Python 3.11 holds one lock
    for all instances, on which workers in threads would deadlock, as would a forked child."""

    def __init__(self, compute: Callable[..., _Result]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> _Result:
        if instance is None:
            return self  # type: ignore[return-value]
        return instance.__dict__.setdefault(self.compute.__name__, self.compute(instance))


_most_threads: ContextVar[int] = ContextVar("most_threads", default=sys.maxsize)


@contextmanager
def at_most_threads(count: int) -> Iterator[None]:
    """Limit the threads among which this thread shares its work, while others work beside it."""
    token = _most_threads.set(count)
    try:
        yield
    finally:
        _most_threads.reset(token)


def usable_threads(n_threads: int) -> int:
    """Return how many of a back end's threads the calling thread may use now."""
    return min(n_threads, _most_threads.get())


class Threads:
    """Divides work among up to `n_threads` threads of one shared pool."""

    def __init__(self, n_jobs: int | None = None) -> None:
        """Take `n_jobs` threads. None and -1 mean every usable core, -2 all but one, and so on."""
        cores = min(numba.config.NUMBA_NUM_THREADS, container.cores())
        n_jobs = -1 if n_jobs is None else n_jobs
        self.n_threads: int = n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)

    def ranges(self, count: int, nanoseconds_each: float) -> list[tuple[int, int]]:
        """Cut `range(count)` into as many (begin, end) ranges as are worth a thread."""
        worth = self.threads_worth(count * nanoseconds_each)
        n = max(1, min(usable_threads(self.n_threads), count, worth))
        return [(count * i // n, count * (i + 1) // n) for i in range(n)]

    def threads_worth(self, nanoseconds: float) -> int:
        """Return the most threads that so much work repays."""
        return int(nanoseconds / MIN_NANOSECONDS_PER_THREAD)

    def call(self, function: Callable[..., object], *args: object) -> None:
        """Make one call on this thread. A tape records it instead."""
        function(*args)

    def each(self, function: Callable[..., _Result], calls: list[tuple]) -> list[_Result]:
        """Call a function with each tuple of arguments at once, the first on this thread."""
        if len(calls) == 1:
            return [function(*calls[0])]
        interrupt = threading.Event()
        others = [_pool().submit(_helping, interrupt, function, call) for call in calls[1:]]
        try:
            return [function(*calls[0]), *(other.result() for other in others)]
        except BaseException:
            interrupt.set()
            wait(others)
            raise

    def spread(
        self, function: Callable[..., _Result], count: int, nanoseconds_each: float, *args: object
    ) -> list[_Result]:
        """Call `function(*args, begin, end)` on ranges that cover `range(count)`."""
        return self.each(function, [args + span for span in self.ranges(count, nanoseconds_each)])
