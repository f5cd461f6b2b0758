"""Tells the application's timeouts from our own faults.

A signal handler, or another thread, can raise any exception at almost any line. So code that runs inside the
application and catches a broad kind of exception must ask here before it drops one.
"""

import inspect
import signal
from functools import partial
from itertools import pairwise
from opcode import opmap
from queue import Empty
from traceback import walk_tb
from types import FrameType, TracebackType
from typing import Any, Final

_RAISED_BARE_BY_C: Final = (MemoryError, StopIteration, Empty)


def is_interrupt(error: BaseException) -> bool:
    """Whether a caught exception came from outside the code that was running, or is meant to end it."""
    return not isinstance(error, Exception) or is_from_signal(error) or _was_injected(error)


def is_from_signal(error: BaseException) -> bool:
    """Whether a signal's handler raised it."""
    frames = (frame for frame, _ in walk_tb(error.__traceback__))
    return any(_is_handler(*pair) for pair in pairwise(frames))


def raise_if_interrupt(error: BaseException) -> None:
    """For the first line of an `except` block that would drop the exception."""
    if is_interrupt(error):
        raise error


def origin(error: BaseException) -> TracebackType | None:
    """The innermost entry of an exception's traceback."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    return last


def _is_handler(caller: FrameType, frame: FrameType) -> bool:
    """Python gives a handler the frame that it interrupted. If it has rebound that, its code tells."""
    if frame.f_globals.get("__name__", "").partition(".")[0] in ("steadyspan", "json"):
        return False  # They have no handlers. Broken JSON is common, and the search below is slow.
    names, rest, _, values = inspect.getargvalues(frame)
    arguments = [values.get(name) for name in names]
    if rest and isinstance(more := values.get(rest), tuple):
        arguments += more
    handlers = map(signal.getsignal, signal.valid_signals()) if len(names) >= 2 else ()
    return any(each is caller for each in arguments) or frame.f_code in map(_code_of, handlers)


def _code_of(handler: Any) -> object:
    function = handler.func if isinstance(handler, partial) else handler
    return getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)


def _was_injected(error: Exception) -> bool:
    """PyThreadState_SetAsyncExc takes only a class, so its exception has no arguments and no `raise`."""
    last = origin(error)
    if last is None or isinstance(error, _RAISED_BARE_BY_C):
        return False
    if last.tb_frame.f_code.co_code[last.tb_lasti] == opmap["RAISE_VARARGS"]:
        return False
    try:
        return type(error)().args == error.args  # The class may supply a message itself.
    except Exception:
        return False
