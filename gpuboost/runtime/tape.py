"""The CPU's counterpart of a CUDA graph: compiled calls, recorded once and played many times.

A tree on a small table is some 50 calls of a few microseconds each. Made from Python, they hold the
GIL for nearly half of the time, so that no other thread can help or run beside them. A tape plays a
whole batch of trees in one compiled call, and its threads meet without sleeping.

While a tape is recorded, nothing runs. So the Python of a stage may use its arrays' shapes and the
tables that never change, but no other value. A stage that needs one is marked `in_python`.
"""

import math
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from typing import ParamSpec

import numpy as np

from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.concurrency import (
    atomic_add,
    atomic_load,
    atomic_raise,
    borrowed,
    yield_core,
)
from gpuboost.runtime.machine.native_calls import Binder, make_call, set_word_at
from gpuboost.runtime.thread_count import ThreadCount
from gpuboost.runtime.threads import start_helper

_Arguments = ParamSpec("_Arguments")

# n threads meet for a step that takes n**2 times this long, since more of them cost more to meet.
MEETING_NANOSECONDS = 500
_LINE = 16  # words from one counter to the next, so that each has its own line of the cache
_DONE, _FAILED, _FIRST_CLAIM = 0, 1, 2 * _LINE
_ALL_DONE = 1 << 62
_SPINS = 1_024  # looks at a counter, between offers of the core to other threads

_recording: ContextVar["Tape | None"] = ContextVar("recording", default=None)
being_recorded = _recording.get  # the tape that this thread records, or None


def in_python(stage: Callable[_Arguments, None]) -> Callable[_Arguments, None]:
    """Mark a stage whose Python reads or writes values. A tape stops for it each time."""

    @wraps(stage)
    def run_or_record(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> None:
        tape = being_recorded()
        if tape is None:
            stage(*arguments, **options)
        else:
            tape.add_python(partial(stage, *arguments, **options))

    return run_or_record


def threads_worth_meeting(nanoseconds: float) -> int:
    """Return the most threads that so much work repays, as one step of an unbroken tape."""
    return math.isqrt(int(nanoseconds / MEETING_NANOSECONDS))


def spare_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Return int64 zeros, which a stage must leave as zeros. A tape's stages share them."""
    tape = being_recorded()
    zeros = np.zeros(shape, np.int64)
    return zeros if tape is None else tape.spares.setdefault(shape, zeros)


def record(work: Callable[[], None]) -> "Tape":
    """Return the tape of the calls that `work` makes.

    How a step is divided among threads depends on whether Python breaks the tape, which only the
    recording shows. A tape that turns out to be broken is therefore recorded again.
    """
    tape = Tape(work, is_unbroken=True)
    return tape if len(tape.sections) <= 1 else Tape(work, is_unbroken=False)


class Tape:
    """A recording of compiled calls, in sections with Python between them. Calling it plays them.

    Python makes the helping threads sleep, so only an unbroken tape shares out the smallest steps.
    """

    def __init__(self, work: Callable[[], None], is_unbroken: bool) -> None:
        self.is_unbroken, self._binder = is_unbroken, Binder()
        self.spares: dict[tuple[int, ...], np.ndarray] = {}
        self.sections: list[_Section | Callable[[], None]] = []
        token = _recording.set(self)
        try:
            work()
        finally:
            _recording.reset(token)

    def add_step(
        self, function: Callable[..., None], calls: list[tuple], ended: np.ndarray | None = None
    ) -> None:
        """Record calls that may run at once or in their order.

        `ended` is one int64, which is set to 1 as soon as any of them has returned or failed.
        """
        if not self.sections or not isinstance(self.sections[-1], _Section):
            self.sections.append(_Section(self._binder))
        section = self.sections[-1]
        assert isinstance(section, _Section)
        bound = [self._binder.words(function, arguments) for arguments in calls]
        section.add(bound, 0 if ended is None else ended.ctypes.data)

    def add_python(self, step: Callable[[], None]) -> None:
        """Record a Python function, for which the compiled code stops each time."""
        self.sections.append(step)

    def __call__(self, times: int = 1) -> None:
        if len(self.sections) == 1 and isinstance(self.sections[0], _Section):
            self.sections[0](times)
            return
        for _ in range(times):
            for section in self.sections:
                section()


class _Section:
    def __init__(self, binder: Binder) -> None:
        self._binder = binder  # which keeps the calls' arrays alive
        self._threads = ThreadCount(1)
        self._words: list[int] = []
        self._call_starts: list[int] = []  # by call: its first word
        self._steps: list[tuple[int, int, int]] = []  # its first call, its end, and its `ended`
        self._tables: list[np.ndarray] = []

    def add(self, calls: list[list[int]], ended: int) -> None:
        first = len(self._call_starts)
        self._steps.append((first, first + len(calls), ended))
        for words in calls:
            self._call_starts.append(len(self._words))
            self._words += words
        if len(calls) > self._threads.count:
            self._threads = ThreadCount(len(calls))

    def __call__(self, times: int = 1) -> None:
        if not self._tables:
            lists = self._words, self._call_starts, self._steps
            self._tables = [np.array(one, np.int64) for one in lists]
        counters = np.zeros(_FIRST_CLAIM + _LINE * len(self._call_starts), np.int64)
        began = time.perf_counter()
        try:
            for thread in range(1, self._threads.count):
                start_helper(self._play, counters, times, thread)
            self._play(counters, times, 0)
        except BaseException:  # such as Ctrl-C before this thread began, for which helpers wait
            counters[_FAILED], counters[_DONE] = 1, _ALL_DONE
            raise
        self._threads.note(times, time.perf_counter() - began)
        if counters[_FAILED]:
            raise MemoryError("There was not enough memory to grow a tree.")

    def _play(self, counters: np.ndarray, times: int, thread: int) -> None:
        words, call_starts, steps = self._tables
        _play(words, call_starts, steps, counters, times, thread)


@jit
def _play(
    words: np.ndarray,
    call_starts: np.ndarray,
    steps: np.ndarray,
    shared_counters: np.ndarray,
    times: int,
    thread: int,
) -> None:
    """Go through the steps, and wait at each until all its calls are done.

    A thread takes the call of its own number, whose data it may still have in its cache, and
    then any that are left. So a helper that is late, or has no core, delays nobody.
    """
    counters, n_done = borrowed(shared_counters), 0
    for turn in range(times):
        for step in range(len(steps)):
            first, end, ended = steps[step, 0], steps[step, 1], steps[step, 2]
            if thread >= end - first:
                n_done += end - first
                continue
            _wait_for(counters, n_done)
            for own in range(first + thread, end + thread):
                call = own if own < end else own - (end - first)
                claim = _FIRST_CLAIM + _LINE * call
                if atomic_load(counters, claim) == turn and atomic_raise(counters, claim, turn):
                    if not counters[_FAILED] and not make_call(words, call_starts[call]):
                        counters[_FAILED] = 1
                    if ended:
                        set_word_at(ended)
                    atomic_add(counters, _DONE, 1)
            n_done += end - first
    if thread == 0:
        _wait_for(counters, n_done)


@inline
def _wait_for(counters: np.ndarray, n_done: int) -> None:
    spins = 0
    while atomic_load(counters, _DONE) < n_done:
        spins += 1
        if spins % _SPINS == 0:
            yield_core()
