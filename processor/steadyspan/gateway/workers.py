"""Threads for the work that grows with a request, so that the event loop can always answer a health check."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class Worker:
    """Starts its work in the order given. Work that has begun goes on if its caller is cancelled."""

    def __init__(self, name: str, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads, f"steadyspan-{name}")

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)


judging = Worker("judging", 1)  # Everything that changes the judge runs here.
repacking = Worker("repacking", 4)  # Compression, JSON and splitting. Each thread may hold a whole request.
