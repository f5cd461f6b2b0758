"""Tells the application's timeouts from our own faults.

A signal handler, or another thread, can raise any exception at almost any line. So code that runs inside the
application and catches a broad kind of exception must ask here before it drops one.
"""

import inspect
import signal
from collections.abc import Iterator
from itertools import pairwise
from opcode import opmap
from queue import Empty
from traceback import walk_tb
from types import FrameType, TracebackType
from typing import Final

_RAISED_BARE_BY_C: Final = (MemoryError, StopIteration, Empty)


def is_interrupt(error: BaseException) -> bool:
    """Whether a caught exception came from outside the code that was running, or is meant to end it."""
    if not isinstance(error, Exception):
        return True
    frames = (frame for frame, _ in walk_tb(error.__traceback__))
    return any(_is_handler(*pair) for pair in pairwise(frames)) or _was_injected(error)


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
    """Python calls a signal's handler with the signal's number and the frame that it interrupted."""
    try:
        return any(type(number) is int and then is caller for number, then in pairwise(_arguments(frame)))
    except KeyError:  # It has deleted its arguments.
        handlers = map(signal.getsignal, signal.valid_signals())
        return any(getattr(handler, "__code__", None) is frame.f_code for handler in handlers)


def _arguments(frame: FrameType) -> Iterator[object]:
    names, rest, _, values = inspect.getargvalues(frame)
    yield from (values[name] for name in names)
    if rest and isinstance(values[rest], tuple):
        yield from values[rest]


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
