"""The log record processor. It keeps a model call's records until its span ends, and changes none of them."""

import weakref
from typing import Any, Final

from steadyspan.dialects.logs import add_newest, events, is_message
from steadyspan.inputs.raw_log import RawLog, event_of
from steadyspan.interrupts import raise_if_interrupt
from steadyspan.sdk.processor import StabilityProcessor

try:
    from opentelemetry.sdk.logs import LoggerProvider, LogRecordProcessor
except ImportError:  # Before SDK 1.46.
    from opentelemetry.sdk._logs import LoggerProvider, LogRecordProcessor

_MAX_HISTORIES: Final = 2  # Records of a whole call, for one span: that of the request and that of the reply.


class ContentProcessor(LogRecordProcessor):
    """Safe across threads. It exports nothing, and its faults never reach the application."""

    def __init__(self, provider: LoggerProvider) -> None:
        self.owners: tuple[weakref.ref[StabilityProcessor], ...] = ()
        self._pipeline = getattr(provider, "_multi_log_record_processor", None)
        self._events = {name for name, kinds in events().items() if any(k.joins == "span" for k in kinds)}

    def enabled(self, *, event_name: str | None = None, **_: Any) -> bool:
        """The SDK hands a record to all processors if one wants it, so ours must not overrule a filter."""
        is_alone = [*getattr(self._pipeline, "_log_record_processors", ())] == [self]
        return is_alone and (event_name is None or event_name in self._events)

    def on_emit(self, log_record: Any) -> None:
        for owner in self.owners:
            if (processor := owner()) is None:
                continue
            try:
                record, hooks = log_record.log_record, processor._hooks
                node = hooks._open.get(record.span_id)
                if node and (event := event_of(record.attributes or {}, record.event_name)) in self._events:
                    _hold(hooks.engine.logs, node, _raw(event, record, log_record.instrumentation_scope))
            except BaseException as error:
                raise_if_interrupt(error)
                processor._count(error)

    def shutdown(self, *_: object, **__: object) -> None:
        pass

    def force_flush(self, timeout_millis: float = 0) -> bool:
        return True


def _raw(event: str, record: Any, scope: Any) -> RawLog:
    trace_id, attributes = record.trace_id.to_bytes(16), dict(record.attributes or {})
    return RawLog(event, scope.name if scope else "", attributes, record.body, trace_id, record.span_id, 0)


def _hold(held: dict[int, list[RawLog]], node: Any, log: RawLog) -> None:
    """For no longer than the span lives, even if it never ends or is no GenAI span."""
    if (span := node.span and node.span()) is not None:
        if log.span_id not in held:
            weakref.finalize(span, held.pop, log.span_id, None)
        add_newest(logs := held.setdefault(log.span_id, []), log)
        if not is_message(log):  # A span that lives long may get the records of all the calls below it.
            del logs[:-_MAX_HISTORIES]


def add_to(provider: object, owner: StabilityProcessor) -> None:
    """A provider keeps one processor, however many tracer providers it serves."""
    if isinstance(provider, LoggerProvider):
        if (processor := getattr(provider, "_steadyspan_content", None)) is None:
            processor = vars(provider)["_steadyspan_content"] = ContentProcessor(provider)
            provider.add_log_record_processor(processor)
        processor.owners = tuple({*(ref for ref in processor.owners if ref()), weakref.ref(owner)})
