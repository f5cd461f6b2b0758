"""Gets an application's timeout, which was raised inside the processor, out to the application."""

import logging
import sys
from functools import cache
from traceback import walk_stack, walk_tb
from types import FrameType
from typing import Any, Final

from steadyspan.interrupts import is_interrupt

_SDK_METHODS: Final = {"Span.start", "Span.end", "TracerProvider.force_flush", "TracerProvider.shutdown"}


def raise_after_sdk(error: BaseException) -> None:
    """Raise `error` as the SDK method that called the processor returns.

    Raising it now would not do. From 1.46 the SDK logs and drops what a processor raises, and before that
    the ending span is not exported. Only a profile or trace function can raise in a frame further up.
    Python removes it once it has raised, so take a hook that the application is not using.
    """
    callers = (frame for frame, _ in walk_stack(sys._getframe()) if frame.f_code.co_qualname in _SDK_METHODS)
    if (caller := next(callers, None)) is None:
        raise error

    def raise_on_return(frame: FrameType, event: str, _: object) -> None:
        if frame is caller and event == "return":
            raise error

    if sys.getprofile() and not sys.gettrace():
        caller.f_trace = raise_on_return
        sys.settrace(raise_on_return)
    else:
        sys.setprofile(raise_on_return)


@cache
def rescue_from_sdk_log() -> None:
    """A timeout can strike as a hook is entered, before any `try` of ours. The SDK then only logs it.

    So take it from the logger's method. A filter would not run where that log is silenced.
    """
    logger = logging.getLogger("opentelemetry.sdk.trace")
    log = logger.exception

    def log_or_raise(*arguments: Any, **keywords: Any) -> None:
        error = sys.exception()
        frames = walk_tb(error.__traceback__ if error else None)
        modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
        if error and any(name.startswith("steadyspan.") for name in modules) and is_interrupt(error):
            raise_after_sdk(error)
        else:
            log(*arguments, **{"stacklevel": 2, **keywords})

    logger.exception = log_or_raise  # type: ignore[method-assign]
