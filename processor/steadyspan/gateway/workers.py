"""Threads for the work that grows with a request, so that the event loop can always answer a health check."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from isal import igzip

T = TypeVar("T")

_SMALL_BYTES = 2**20
_QUICK_BYTES = 2**18  # To compress this takes under a millisecond.


class Worker:
    """Starts its work in the order given. Work that has begun goes on if its caller is cancelled."""

    def __init__(self, name: str, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads, f"steadyspan-{name}")
        self.jobs: set[Future[Any]] = set()  # Those that wait or run.

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        self.jobs.add(job := self._threads.submit(work, *arguments))
        job.add_done_callback(self.jobs.discard)
        return await asyncio.wrap_future(job)


annotating = Worker("annotating", 1)  # The annotator changes here, or while this has no jobs.
writing = Worker("writing", 1)
_small, _large = Worker("small", 4), Worker("large", 2)  # Each thread may hold a whole request.


async def repack(work: Callable[..., T], body: bytes, *arguments: Any) -> T:
    """Compress, decompress, convert or split a body. A small one never waits for a large one."""
    return await (_large if len(body) > _SMALL_BYTES else _small).run(work, body, *arguments)


async def compressed(body: bytes) -> bytes:
    """With gzip. For a short body, a thread would cost more than the work."""
    return igzip.compress(body, 1) if len(body) <= _QUICK_BYTES else await repack(igzip.compress, body, 1)
