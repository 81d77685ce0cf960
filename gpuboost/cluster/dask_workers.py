"""Workers of a Dask cluster, which talk over the connections that Dask has between them.

`Worker.handlers`, `Worker.rpc` and `Worker.state` are not public; the tests run them.
"""

import asyncio
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from distributed import Worker
from distributed.protocol import to_serialize

from gpuboost.cluster.workers import Value
from gpuboost.runtime.cards import beside, to_host
from gpuboost.runtime.declarations import Array

_INLINE_BYTES = 1 << 15  # a longer message travels as a frame of its own
_CLIENT = -1  # as a sender
_Key = tuple[int, int]  # (step, sender)


class Abandoned(Exception):
    """The fit was cancelled, or has ended on another worker."""


class Mailbox:
    """Holds the messages that have arrived at one worker for one fit, by step and sender."""

    def __init__(self) -> None:
        self.closed = threading.Event()
        self.cause: Exception = Abandoned()
        self.question: tuple[int, bytes] = 0, b""  # the last one for the client, numbered from 1
        self.asked = asyncio.Event()
        self._letters: dict[_Key, bytes] = {}
        self._changed = threading.Condition()

    def put(self, key: _Key, letter: bytes) -> None:
        with self._changed:
            self._letters[key] = letter
            self._changed.notify()

    def take(self, key: _Key) -> bytes:
        """Wait for a message and return it, or raise once the mailbox is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self.closed.is_set() or key in self._letters)
            self.check()
            return self._letters.pop(key)

    def check(self) -> None:
        """Raise the cause for which the mailbox was closed, if it was."""
        if self.closed.is_set():
            raise self.cause

    def close(self, cause: Exception | None = None) -> None:
        with self._changed:
            if cause and not self.closed.is_set():
                self.cause = cause
            self.closed.set()
            self._letters.clear()
            self._changed.notify()


_mailboxes: dict[tuple[str, str], Mailbox] = {}  # by worker and fit


def open_mailbox(fit: str, dask_worker: Worker) -> None:
    """Prepare a worker to receive. Every worker must have done so before any sends."""
    _mailboxes[dask_worker.address, fit] = Mailbox()

    def deliver(fit: str, step: int, sender: int, letter: bytes) -> None:
        if mailbox := _mailboxes.get((dask_worker.address, fit)):
            mailbox.put((step, sender), letter)

    dask_worker.handlers["gpuboost_deliver"] = deliver


def close_mailbox(fit: str, dask_worker: Worker) -> None:
    """Close a worker's mailbox, which ends any wait for a message there."""
    if mailbox := _mailboxes.pop((dask_worker.address, fit), None):
        mailbox.close()
        dask_worker.loop.add_callback(mailbox.asked.set)


async def converse(
    fit: str, answers: dict[int, object], seconds: float, dask_worker: Worker
) -> tuple[int, bytes] | None:
    """Answer a worker's questions by number, and wait up to `seconds` for its next one.

    The client runs this on the worker. A call that was cut off can be repeated.
    """
    mailbox = _mailboxes.get((dask_worker.address, fit))
    if mailbox is None:
        await asyncio.sleep(seconds / 10)
        return None
    for number, answer in answers.items():
        mailbox.put((number, _CLIENT), pickle.dumps(answer))
    if mailbox.question[0] <= max(answers):
        mailbox.asked.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(mailbox.asked.wait(), seconds)
    return mailbox.question if mailbox.question[0] > max(answers) else None


class DaskWorkers:
    """Implements `Workers` over Dask. It is made in the task that trains, and ends with that."""

    def __init__(self, worker: Worker, fit: str, addresses: list[str]) -> None:
        self.rank, self.count = addresses.index(worker.address), len(addresses)
        self._worker, self._fit, self._addresses = worker, fit, addresses
        self._step = 0
        if (worker.address, fit) not in _mailboxes:
            raise Abandoned
        self.mailbox = _mailboxes[worker.address, fit]
        threading.Thread(target=self._watch, args=[worker.get_current_task()], daemon=True).start()

    def _watch(self, task: str) -> None:
        while not self.mailbox.closed.wait(1.0):
            if getattr(self._worker.state.tasks.get(task), "state", "cancelled") == "cancelled":
                self.mailbox.close()

    def sum(self, array: Array) -> None:
        self._reduce(np.add, array)

    def max(self, array: Array) -> None:
        self._reduce(np.maximum, array)

    def _reduce(self, operation: Callable, array: Array) -> None:
        """Combine all workers' arrays in place, by recursive doubling.

        Workers past the last power of two hand their array to a partner, and get the result from
        it.
        """
        if self.count == 1:
            return
        self._step += 1
        total = to_host(array)
        paired = 1 << (self.count.bit_length() - 1)
        if self.rank >= paired:
            self._send(self.rank - paired, total)
            total = self._receive(self.rank - paired)
        else:
            has_partner = self.rank + paired < self.count
            if has_partner:
                total = operation(total, self._receive(self.rank + paired))
            for bit in range(paired.bit_length() - 1):
                self._send(self.rank ^ (1 << bit), total)
                total = operation(total, self._receive(self.rank ^ (1 << bit)))
            if has_partner:
                self._send(self.rank + paired, total)
        array[...] = beside(array, total)

    def gather(self, value: Value) -> list[Value]:
        others = self._start_step()
        if others:
            letter = _letter(value)
            for rank in others:
                self._send_letter(rank, letter)
        return self._receive_all(own=value)

    def exchange(self, parcels: list[Value]) -> list[Value]:
        for rank in self._start_step():
            self._send(rank, parcels[rank])
        return self._receive_all(own=parcels[self.rank])

    def _start_step(self) -> list[int]:
        """Begin a step in which all write to all, and return the other workers' ranks."""
        self.mailbox.check()
        self._step += 1
        return [rank for rank in range(self.count) if rank != self.rank]

    def _receive_all(self, own: Value) -> list[Value]:
        return [own if rank == self.rank else self._receive(rank) for rank in range(self.count)]

    def ask_client(self, question: object) -> Any:
        """Leave a question for `converse` to fetch, and wait for the client's answer."""
        number = self.mailbox.question[0] + 1
        self.mailbox.question = number, pickle.dumps(question)
        self._worker.loop.add_callback(self.mailbox.asked.set)
        return pickle.loads(self.mailbox.take((number, _CLIENT)))

    def _send(self, rank: int, value: object) -> None:
        self._send_letter(rank, _letter(value))

    def _send_letter(self, rank: int, letter: bytes) -> None:
        wrapped = letter if len(letter) < _INLINE_BYTES else to_serialize(memoryview(letter))
        self._worker.loop.add_callback(self._post, self._addresses[rank], self._step, wrapped)

    async def _post(self, address: str, step: int, letter: object) -> None:
        try:
            peer = self._worker.rpc(address)
            await peer.gpuboost_deliver(fit=self._fit, step=step, sender=self.rank, letter=letter)
        except OSError:
            self.mailbox.close(lost_worker(address))
        except Exception as error:
            self.mailbox.close(error)

    def _receive(self, rank: int) -> Any:
        return pickle.loads(self.mailbox.take((self._step, rank)))


def _letter(value: object) -> bytes:
    return pickle.dumps(value, protocol=5)


def lost_worker(address: str) -> ConnectionError:
    """Return the error that tells the user of a lost worker."""
    return ConnectionError(
        f"The worker {address} was lost during the fit: it was killed, ran out of memory, or "
        "cannot be reached. Its log has the cause."
    )
