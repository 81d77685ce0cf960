"""Compiled calls that are recorded once, and played without Python."""

from typing import NamedTuple

import numba
import numpy as np
import pytest

from gpuboost.backends.cpu import CpuBackend
from gpuboost.runtime.tape import in_python
from gpuboost.runtime.thread_count import ThreadCount


class Mixed(NamedTuple):
    flag: bool
    table: np.ndarray
    pair: tuple[int, float]
    small: np.float32


@numba.njit(nogil=True)
def read_out(mixed, count, out):
    out[0], out[1], out[2] = mixed.flag, mixed.table[1, 2], mixed.pair[0]
    out[3], out[4], out[5] = mixed.pair[1], mixed.small, count


@numba.njit(nogil=True)
def add_neighbours(source, target, begin, end):
    for i in range(begin, end):
        target[i] = (source[i - 1] + 3 * source[(i + 1) % len(source)] + 1) % 1_000_003


@numba.njit(nogil=True)
def allocate(sizes, place):
    sizes[place] = np.zeros(sizes[place]).sum()


def test_a_call_gets_its_arguments_and_sees_its_arrays_as_they_are_when_it_is_played():
    cpu, table, out = CpuBackend(1), np.zeros((4, 6)), np.zeros(6)
    mixed = Mixed(True, table[::2, ::-1], (-7, 0.1), np.float32(2.5))
    play = cpu.repeatable(lambda: cpu.call(read_out, mixed, np.int32(-3), out))
    assert not out.any()
    table[2, 3] = 9
    play()
    assert out.tolist() == [1, 9, -7, 0.1, 2.5, -3]


@pytest.mark.parametrize("with_python", [False, True])
def test_each_step_waits_for_the_one_before_on_more_threads_than_cores(with_python):
    def work():
        cpu.spread(add_neighbours, 999, 1e6, first, second)
        if with_python:
            in_python(second.sort)()
        cpu.spread(add_neighbours, 999, 1e6, second, first)

    found = []
    for cpu in (CpuBackend(1), CpuBackend(9)):
        first, second = np.arange(999), np.arange(999)
        if found:
            cpu.repeatable(work)(200)
        else:
            for _ in range(200):
                work()
        found.append(first.tolist())
    assert found[0] == found[1]


def test_a_call_that_fails_raises_and_leaves_no_thread_waiting():
    cpu, sizes = CpuBackend(3), np.array([1, 1 << 55, 1])
    play = cpu.repeatable(lambda: cpu.each(allocate, [(sizes, place) for place in range(3)]))
    with pytest.raises(MemoryError):
        play(5)


def test_a_function_whose_result_would_be_lost_is_refused():
    cpu = CpuBackend(1)
    with pytest.raises(TypeError, match="returns a value"):
        cpu.repeatable(lambda: cpu.call(numba.njit(lambda n: n + 1), 1))


@pytest.mark.parametrize(
    "paces",
    [
        {8: 1e-4, 4: 2e-4, 2: 4e-4, 1: 7e-4},
        {8: 4e-4, 4: 2e-4, 2: 1e-4, 1: 1.5e-4},
        {8: 9e-4, 4: 5e-4, 2: 2e-4, 1: 1e-4},
    ],
    ids=["all threads help", "two do", "none does"],
)
def test_the_count_of_threads_follows_what_is_fastest(paces):
    threads, total = ThreadCount(8), 0.0
    for _ in range(400):
        total += paces[threads.count]
        threads.note(25, 25 * paces[threads.count])
    assert total < 1.15 * 400 * min(paces.values())


def test_long_work_is_never_tried_on_fewer_threads():
    threads = ThreadCount(8)
    for _ in range(100):
        threads.note(4, 0.2)
        assert threads.count == 8
