"""Gets an application's timeout, which was raised inside the processor, out to the application."""

import sys
from traceback import walk_stack
from types import FrameType
from typing import Final

_SDK_METHODS: Final = {"Span.start", "Span.end", "TracerProvider.force_flush", "TracerProvider.shutdown"}


def raise_after_sdk(error: BaseException) -> None:
    """Raise `error` as the SDK method that called the processor returns.

    Raising it now would not do. From 1.46 the SDK logs and drops what a processor raises, and before that
    the ending span is not exported. A profile function is the one way to raise in a frame further up.
    Python removes it once it has raised.
    """
    callers = (frame for frame, _ in walk_stack(sys._getframe()) if frame.f_code.co_qualname in _SDK_METHODS)
    if (caller := next(callers, None)) is None:
        raise error

    def raise_on_return(frame: FrameType, event: str, _: object) -> None:
        if frame is caller and event == "return":
            raise error

    sys.setprofile(raise_on_return)
