"""A lock that an exception from a signal handler cannot leave held."""

import sys
from _thread import RLock
from contextlib import suppress

if sys.version_info < (3, 14):
    SafeLock = RLock
else:

    class SafeLock(RLock):  # type: ignore[misc]
        """Re-entrant. Python 3.14 can run a signal handler between a C `__enter__` and its `with` block.

        `__exit__` has to stay in C, because a handler can run as any Python function begins.
        """

        def __enter__(self) -> bool:  # type: ignore[override]
            try:
                return self.acquire()
            except BaseException:
                with suppress(RuntimeError):  # It was still waiting.
                    self.release()
                raise
