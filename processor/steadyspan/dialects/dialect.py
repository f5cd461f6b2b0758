"""Reads a span by one table."""

import re
import string
from functools import lru_cache, partial
from typing import Any, Final

from steadyspan.dialects.content import Content, id_hash
from steadyspan.dialects.names import MAX_NAME, agent_in_span, host_name, short_name, tool_name
from steadyspan.dialects.outcome import Classifier
from steadyspan.dialects.payload import SEQUENCES, Payload, Payloads, any_of, parse
from steadyspan.dialects.plan import Getter, Plan, Values, last_event, value_at
from steadyspan.dialects.results import exit_code
from steadyspan.dialects.step import (
    AGENT,
    COMPACTED,
    CONTROL_FLOW,
    CUT,
    DETACHED,
    FAILURE,
    HANDOFF,
    LENGTH_LIMIT,
    MCP,
    MODEL,
    OTHER,
    OVERWRITTEN,
    PRESUMED,
    QUEUED,
    TOKENS_LOST,
    TOOL,
    UNTIMED,
    Step,
)
from steadyspan.dialects.table import Rule, Table
from steadyspan.inputs.raw import RawSpan
from steadyspan.interrupts import raise_if_interrupt

MAX_TOKENS: Final = 100_000_000

# A failure is read as a tool call, and only then becomes no step.
_KINDS: Final = {"model": MODEL, "overwritten": MODEL, "tool": TOOL, "failure": TOOL, "agent": AGENT}
_FLAGS_OF_KIND: Final = {"overwritten": OVERWRITTEN, "failure": FAILURE}
_FAILED: Final = ("error", "ERROR", "failure")
_NO_PAYLOAD: Final[Payload] = None, False, False, None
_PADDING: Final = string.whitespace + '"'
_LEADING_WORD = re.compile(r"[\w.]*")


class Dialect:
    """A table, compiled. It holds no state, so threads can share it."""

    def __init__(self, table: Table, payloads: type[Payloads]) -> None:
        self.table = table
        kinds = {value.lower(): kind for value, kind in table.kinds.items()}
        self._kind = lru_cache(64)(lambda value: kinds.get(value.strip(_PADDING).lower(), "unknown"))
        self._content = Content(table, payloads)
        self._flags = DETACHED if table.trace_per_call else 0
        self._flags |= QUEUED * table.queued_agents | UNTIMED * table.untimed_turns
        self._is_request_id = any_of(table.request_ids or (".+",)).fullmatch
        other_models = any_of(table.other_models)
        self._is_other_model = lru_cache(256)(lambda model: bool(other_models.fullmatch(model.lower())))

    def role(self, name: str, attributes: Values, parent: str, plan: Plan) -> Step:
        """What kind of step an open span is, and whose. `parent` is its parent's name."""
        step = self._role(name, parent, plan, partial(value_at, attributes, ()))[0]
        return Step(OTHER, conversation=step.conversation) if step.flags & FAILURE else step

    def _role(self, name: str, parent: str | None, plan: Plan, get: Getter) -> tuple[Step, Any, Rule | None]:
        """Also gives the whole text from which a tool's name was taken, and the rule that held."""
        kind, agent, tool, held, flags = "unmarked", None, None, None, self._flags
        for key in plan.kind_keys:
            if isinstance(value := get(key), str):
                kind = self.table.kinds.get(value) or self._kind(value[:MAX_NAME])
                break
        for rule, pattern in plan.rules.get(kind, ()):
            if rule.open and (parent is None or rule.parent not in (None, parent)):
                continue
            if rule.equals and str(get(rule.has)).lower() != rule.equals:
                continue
            if match := pattern.fullmatch(name):
                named, held = match.groupdict(), rule
                is_presumed = rule.when == "unknown" and rule.kind == "model"
                flags |= PRESUMED if is_presumed else _FLAGS_OF_KIND.get(rule.kind, 0)
                kind, agent, tool = rule.kind, named.get("agent"), named.get("tool")
                break
        step, at = Step(_KINDS.get(kind, OTHER)), plan.places
        step.flags = flags
        if "conversation" in at:
            step.conversation = short_name(get(at["conversation"]))
        if step.kind == OTHER:
            return step, None, held
        if "agent" in at:
            step.agent = short_name(get(at["agent"]))
        if agent and not step.agent:
            step.agent = agent_in_span(agent)
        if step.kind == TOOL:
            tool = ("tool" in at and get(at["tool"])) or tool or name
            step.tool = tool_name(tool)
            if "delegate" in at:
                step.delegate = short_name(get(at["delegate"]))
            if "mcp" in at and get(at["mcp"]):
                step.flags |= MCP
            if step.tool and self._content.is_handoff(step.tool):
                step.flags |= HANDOFF
        return step, tool, held

    def read(self, span: RawSpan, plan: Plan, classifier: Classifier) -> Step:
        """Everything that the span shows."""
        attributes, events, error, at = span.attributes, span.events, span.error, plan.places
        get: Getter = attributes.get if plan.plain else partial(value_at, attributes, events)
        step, called, rule = self._role(span.name, None, plan, get)
        if rule is not None and rule.kind == "failure":
            error = error or rule.error
        for field, place in plan.counts if step.kind in (MODEL, AGENT) else ():
            count = get(place)  # The usual case is tested here, as a call costs more than the rest.
            setattr(
                step, field, count if type(count) is int and 0 <= count <= MAX_TOKENS else token_count(count)
            )
        for field, place in plan.names if step.kind != OTHER else ():
            name = get(place)
            is_plain = type(name) is str and 0 < len(name) <= MAX_NAME and name.isascii()
            setattr(step, field, name if is_plain else short_name(name))
        if step.model and step.kind == MODEL and self._is_other_model(step.model):
            return Step(OTHER, conversation=step.conversation)
        if step.cache_read_tokens or step.cache_write_tokens:
            total = token_count(get(at["total_tokens"])) if "total_tokens" in at else 0
            count_cache(step, total, self.table.input_excludes_cache)
        if step.model and "server" in at and (host := host_name(get(at["server"]))):
            step.provider = f"{step.provider or ''}@{host}"
        asked, result = None, _NO_PAYLOAD
        if step.kind == MODEL:
            step.instrumentor = plan.instrumentor
            if "compacted" in at and get(at["compacted"]) in (True, "true"):
                step.flags |= COMPACTED
            if (
                "request" in at
                and (request := short_name(get(at["request"])))
                and self._is_request_id(request)
            ):
                step.request = id_hash(f"{request} {span.process}" if span.process else request)
            reason = self._content.turn(step, plan, get, attributes, events, classifier)
            if reasons := ("finish_reason" in at and get(at["finish_reason"])) or reason:
                step.flags |= self._finish_flags(reasons)
            if span.dropped_attributes and error is None and not (step.input_tokens and step.output_tokens):
                step.flags |= TOKENS_LOST
        elif step.kind == TOOL and ("arguments" in at or "result" in at or called != step.tool):
            arguments = get(at["arguments"]) if "arguments" in at else None
            asked, result = self._content.exchange(
                step, called, arguments, get(at["result"]) if "result" in at else None
            )
        if "cut" in at and get(at["cut"]):
            step.flags |= CUT
        error_type = get(at["error_type"]) if "error_type" in at else None
        is_marked = error is not None or error_type or ("status" in at and get(at["status"]) in _FAILED)
        told, hint = None, ""
        if is_marked or result[1] or events:
            exception = last_event(events, "exception")
            if self._is_control_flow(error_type, exception.get("exception.type"), error):
                step.flags |= CONTROL_FLOW
                return step
            if is_marked or result[1]:
                error = (
                    "error_message" in at and self._content.first_told(get(at["error_message"]))
                ) or error
                # A status message can run on into a stack trace, which is alike for unlike errors.
                message = (error or "").partition("Traceback (most recent call last)")[0].rstrip()
                raised = exception.get("exception.message")
                step.error = self._content.payloads.digest(
                    self._content.first_told(raised, result[0], message or error, error_type)
                )
                if is_marked:
                    # The result says more than a status does, so the classifier is left to read that.
                    told = self._content.first_told(raised, None if result[0] else message or error)
                    hint = self._content.first_told(error_type, exception.get("exception.type"))
                    hint = f"status {hint}" if hint.isdecimal() else hint
        if step.kind == TOOL:
            code = exit_code(get(at["exit_code"])) if "exit_code" in at else None
            classifier.tool_call(step, asked, result, told, hint, code)
            if step.flags & FAILURE:
                step.kind = OTHER
        elif told is not None and step.kind == MODEL:
            classifier.model_call(step, told, hint)
        return step

    def _finish_flags(self, reasons: Any) -> int:
        """The flags for one finish reason, a list of them, or that list as JSON."""
        if isinstance(reasons, str):
            reasons = parse(reasons) if reasons.startswith("[") else (reasons,)
        flags = 0
        for reason in reasons if isinstance(reasons, SEQUENCES) else ():
            if isinstance(reason, str) and reason.lower() in self.table.length_limits:
                flags |= LENGTH_LIMIT
            elif reason == "compaction":
                flags |= COMPACTED
        return flags

    def _is_control_flow(self, *texts: Any) -> bool:
        """Each text is a class name, perhaps with its module before it or its arguments after it."""
        words = (_LEADING_WORD.match(text) for text in texts if isinstance(text, str))
        return any(word and word[0].rpartition(".")[2] in self.table.control_flow for word in words)


def count_cache(step: Step, total: int = 0, is_left_out: bool = False) -> None:
    """Make cached tokens part of the input, where the counts or the table show that they are not."""
    cached = step.cache_read_tokens + step.cache_write_tokens
    whole = step.input_tokens + cached
    if cached > step.input_tokens or total == whole + step.output_tokens or is_left_out:
        step.input_tokens = min(whole, MAX_TOKENS)


def token_count(value: Any) -> int:
    """A count given as any number or as text. 0, which means unknown, if it is negative or absurd."""
    if type(value) is not int:
        try:
            value = 0 if value is None or isinstance(value, bool) else int(float(value))
        except (TypeError, ValueError, OverflowError) as error:
            raise_if_interrupt(error)
            return 0
    return value if 0 <= value <= MAX_TOKENS else 0
