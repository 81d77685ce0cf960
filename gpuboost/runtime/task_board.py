"""Lets threads share many short tasks inside one compiled call.

Waking a thread from Python takes longer than most steps of a leaf-wise tree. So the threads stay in
compiled code, and communicate through an array of counters, the *board*. The leader posts a task of
several items, and every thread claims items until none is left. Nobody waits for a thread that has
claimed nothing, so one that starts late, or has no core, only leaves more to the others.
"""

from collections.abc import Callable
from typing import Final

import numpy as np

from gpuboost.runtime.jit import inline, jit
from gpuboost.runtime.machine.concurrency import atomic_add, atomic_load, atomic_raise, yield_core
from gpuboost.runtime.tape import being_recorded
from gpuboost.runtime.threads import Threads

# Places on the board, each counter in a cache line of its own. Items are counted over all tasks.
_CLAIMED, _DONE, _POSTED, _FIRST, _CLOSED = 0, 16, 32, 33, 34
TASK: Final = 35  # from here on, the leader describes the task before it posts it
_BOARD_SIZE = 48
_SPINS = 256  # looks at the board, between offers of the core to other threads


def work_together(threads: Threads, n_threads: int, function: Callable, *arguments: object) -> None:
    """Call `function(*arguments, board, thread)` on each thread. Thread 0 leads."""
    board = np.zeros(_BOARD_SIZE, np.int64)

    if tape := being_recorded():
        calls = [(*arguments, board, thread) for thread in range(n_threads)]
        tape.add_step(_clear, [(board,)])
        tape.add_step(function, calls, ended=board[_CLOSED:])
        return

    def work(thread: int) -> None:
        try:
            function(*arguments, board, thread)
        finally:  # also after an error, so that no thread waits for ever
            board[_CLOSED] = 1

    threads.each(work, [(thread,) for thread in range(n_threads)])


@jit
def _clear(board: np.ndarray) -> None:
    for place in range(len(board)):
        board[place] = 0


@inline
def post(board: np.ndarray, n_items: int) -> None:
    """Offer a task of `n_items` items. Only the leader may, once the last task is done."""
    board[_FIRST] = board[_POSTED]
    atomic_add(board, _POSTED, n_items)


@inline
def claim(board: np.ndarray) -> int:
    """Return an item of the posted task that is now the caller's to do, or -1 if none is left."""
    claimed = atomic_load(board, _CLAIMED)
    while claimed < atomic_load(board, _POSTED):
        if atomic_raise(board, _CLAIMED, claimed):
            return claimed - board[_FIRST]
        claimed = atomic_load(board, _CLAIMED)
    return -1


@inline
def finish(board: np.ndarray) -> None:
    """Report a claimed item as done."""
    atomic_add(board, _DONE, 1)


@inline
def wait_for_task(board: np.ndarray) -> bool:
    """Wait until there are items to claim, and return False if there will be no more."""
    spins = 0
    while atomic_load(board, _CLAIMED) >= atomic_load(board, _POSTED):
        if atomic_load(board, _CLOSED):
            return False
        spins += 1
        if spins % _SPINS == 0:
            yield_core()
    return True


@inline
def wait_for_helpers(board: np.ndarray) -> None:
    """Wait until all posted items are done."""
    spins = 0
    while atomic_load(board, _DONE) < board[_POSTED]:
        if atomic_load(board, _CLOSED):
            raise MemoryError("A thread that was growing a tree ran out of memory.")
        spins += 1
        if spins % _SPINS == 0:
            yield_core()
