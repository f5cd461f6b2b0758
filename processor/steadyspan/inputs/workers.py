"""Spreads work over the cores, and hands back its results in the order that one core would.

Workers are forked, so they start in milliseconds and know all that their parent did. Only tasks and results
are pickled. Whatever else a worker changes is lost with it.
"""

import gc
import math
import os
import pickle
import select
import signal
import socket
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn, TypeVar

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

MAX_WORKERS = 16  # More would only wait for their parent, and each takes memory.

_MAX_WAITING_BYTES = 16 * 2**20  # Of results that have come before their turn.
_SENDING_SECONDS = 0.05
_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_STOPS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
_END: Any = object()


class WorkerError(OSError):
    """A worker has died."""


def usable_cores() -> int:
    """Those that this process may run on, within its container's quota. `PYTHON_CPU_COUNT` overrides both."""
    if (given := os.environ.get("PYTHON_CPU_COUNT", "")).isdecimal():
        return max(1, int(given))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # There is no quota.
        quota, period = map(int, _QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def spread(
    work: Callable[[_Task], Iterable[_Result]],
    tasks: Iterable[_Task],
    count: int,
    meanwhile: Callable[[], object] = lambda: None,
) -> Generator[_Result, None, None]:
    """All that `work` makes of each task, with up to `count` workers. Closing it ends them.

    An exception in `work` is raised here, in its turn. If there are workers, `meanwhile` is called once they
    have their first tasks. There are none beside other threads, whose locks a fork would leave locked.
    """
    if count > 1 and threading.active_count() == 1:
        workers: list[_Worker] = []
        usual = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        try:
            # Signals wait, so that no worker goes unlisted, or unwinds its parent's stack.
            signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
            with suppress(OSError):  # At a limit on processes, those that have started will do.
                for _ in range(min(count, MAX_WORKERS)):
                    workers.append(_start(work, workers))
            signal.pthread_sigmask(signal.SIG_SETMASK, usual)
            if workers:
                yield from _gather(workers, iter(tasks), meanwhile)
                return
        finally:
            try:  # A second Ctrl-C strikes here, or waits until all have ended.
                signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
            finally:
                for worker in workers:
                    worker.end()
                signal.pthread_sigmask(signal.SIG_SETMASK, usual)
    yield from chain.from_iterable(map(work, tasks))


class _Channel:
    """One end of a pair of sockets, which carries whole messages."""

    def __init__(self, end: socket.socket) -> None:
        self._socket = end
        self.fileno, self.close = end.fileno, end.close

    def send(self, message: bytes) -> None:
        self._socket.sendall(len(message).to_bytes(8))
        self._socket.sendall(message)

    def receive(self) -> bytearray:
        """Raises `ConnectionError` if the other end has gone."""
        return self._read(int.from_bytes(self._read(8)))

    def _read(self, size: int) -> bytearray:
        rest = memoryview(data := bytearray(size))
        while rest:
            if not (count := self._socket.recv_into(rest)):
                raise ConnectionError
            rest = rest[count:]
        return data


class _Worker:
    def __init__(self, pid: int, channel: _Channel) -> None:
        self.pid, self.channel = pid, channel
        self.inbox: deque[bytearray] | None = None  # That of its task. An empty message is the last.

    def give(self, task: object) -> deque[bytearray]:
        """Only to an idle worker, or each could wait for the other to listen."""
        try:
            self.channel.send(pickle.dumps(task))
        except ConnectionError:
            raise self._death() from None
        self.inbox = deque()
        return self.inbox

    def listen(self) -> int:
        """Take one message, and return its size."""
        assert self.inbox is not None
        try:
            self.inbox.append(message := self.channel.receive())
        except ConnectionError:
            raise self._death() from None
        if not message:
            self.inbox = None
        return len(message)

    def end(self) -> int:
        """Its exit code."""
        pid, self.pid, status = self.pid, 0, 0
        if pid:
            with suppress(ProcessLookupError, ChildProcessError):  # Where SIGCHLD is ignored, it may be gone.
                os.kill(pid, signal.SIGKILL)
                _, status = os.waitpid(pid, 0)
        self.channel.close()
        return os.waitstatus_to_exitcode(status)

    def _death(self) -> WorkerError:
        how = f"was ended by signal {-code}" if (code := self.end()) < 0 else "has failed"
        return WorkerError(f"a worker process {how}. If memory ran out, PYTHON_CPU_COUNT=1 needs less.")


def _start(work: Callable[[Any], Iterable[Any]], others: list[_Worker]) -> _Worker:
    ours, theirs = map(_Channel, socket.socketpair())
    try:
        if not (pid := os.fork()):
            _serve(work, theirs, [ours, *(worker.channel for worker in others)])
        return _Worker(pid, ours)
    except OSError:
        ours.close()
        raise
    finally:
        theirs.close()


def _serve(work: Callable[[Any], Iterable[Any]], parent: _Channel, inherited: list[_Channel]) -> NoReturn:
    """A worker's life. It leaves Ctrl-C and SIGHUP to its parent, and ends if that has gone."""
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        gc.freeze()  # Collecting the parent's objects would copy their pages, and run their finalizers.
        for channel in inherited:
            channel.close()
        while True:
            for message in _messages(work, pickle.loads(parent.receive())):
                parent.send(message)
    finally:
        os._exit(1)


def _messages(work: Callable[[Any], Iterable[Any]], task: object) -> Iterator[bytes]:
    """Each has some results, and any exception that came after them."""
    results, fault, due = [], None, time.monotonic() + _SENDING_SECONDS
    try:
        for result in work(task):
            results.append(result)
            if time.monotonic() > due:
                yield pickle.dumps((results, None))
                results, due = [], time.monotonic() + _SENDING_SECONDS
    except Exception as error:
        (fault := error).add_note(f"In a worker process:\n{traceback.format_exc()}")
    yield pickle.dumps((results, fault))
    yield b""


def _gather(workers: list[_Worker], tasks: Iterator[Any], meanwhile: Callable[[], object]) -> Iterator[Any]:
    inboxes: deque[deque[bytearray]] = deque()  # Of the unfinished tasks, in order.
    task, waiting_bytes, is_first = next(tasks, _END), 0, True
    while inboxes or task is not _END:
        for worker in workers:
            if worker.inbox is None and task is not _END and waiting_bytes < _MAX_WAITING_BYTES:
                inboxes.append(worker.give(task))
                task = next(tasks, _END)
        if is_first:
            meanwhile()
            is_first = False
        due, has_room = inboxes[0], waiting_bytes < _MAX_WAITING_BYTES
        heard = [one for one in workers if one.inbox is due or (has_room and one.inbox is not None)]
        waiting_bytes += sum(worker.listen() for worker in _speaking(heard, wait=not due))
        if not due:
            continue
        if not (message := due.popleft()):
            inboxes.popleft()
            continue
        waiting_bytes -= len(message)
        results, fault = pickle.loads(message)
        yield from results
        if fault:
            raise fault


def _speaking(workers: list[_Worker], wait: bool) -> list[_Worker]:
    poll, by_number = select.poll(), {worker.channel.fileno(): worker for worker in workers}
    for number in by_number:
        poll.register(number, select.POLLIN)
    return [by_number[number] for number, _ in poll.poll(None if wait else 0)]
