"""Warnings that an outage would otherwise repeat for every request."""

import logging
import time
import traceback

_QUIET_SECONDS = 60
_last: dict[str, float] = {}
logger = logging.getLogger("steadyspan")


def warn(kind: str, message: str, *arguments: object, failure: BaseException | None = None) -> None:
    """Log once a minute at most, by `kind`. A failure's own message is left out: it may quote a span."""
    now = time.monotonic()
    if now - _last.get(kind, -_QUIET_SECONDS) < _QUIET_SECONDS:
        return
    _last[kind] = now
    if failure:
        stack = "".join(traceback.format_tb(failure.__traceback__))
        message, arguments = f"{message}: %s\n%s", (*arguments, type(failure).__name__, stack)
    logger.warning(message, *arguments)
