"""Threads for the work that grows with a request, so that the event loop can always answer a health check."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_SMALL_BYTES = 2**20


class Worker:
    """Starts its work in the order given. Work that has begun goes on if its caller is cancelled."""

    def __init__(self, name: str, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads, f"steadyspan-{name}")

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)


annotating = Worker("annotating", 1)  # Everything that changes the annotator runs here.
_small, _large = Worker("small", 4), Worker("large", 2)  # Each thread may hold a whole request.


async def repack(work: Callable[..., T], body: bytes, *arguments: Any) -> T:
    """Compress, decompress, convert or split a body. A small one never waits for a large one."""
    return await (_large if len(body) > _SMALL_BYTES else _small).run(work, body, *arguments)
