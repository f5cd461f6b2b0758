"""What kind of step a span is, and whose. An application has few answers to that, so they are remembered."""

import string
from typing import Any, Final

from msgspec import Struct

from steadyspan.dialects.content import Content
from steadyspan.dialects.names import MAX_NAME, agent_in_span, host_name, short_name, tool_name
from steadyspan.dialects.payload import any_of
from steadyspan.dialects.plan import Getter, Place, Plan
from steadyspan.dialects.step import (
    AGENT,
    DETACHED,
    FAILURE,
    HANDOFF,
    MCP,
    MODEL,
    OTHER,
    OVERWRITTEN,
    PRESUMED,
    QUEUED,
    TOOL,
    UNTIMED,
    Step,
)
from steadyspan.dialects.table import Field, Rule, Table

# A failure is read as a tool call, and only then becomes no step.
_KINDS: Final = {"model": MODEL, "overwritten": MODEL, "tool": TOOL, "failure": TOOL, "agent": AGENT}
_FLAGS_OF_KIND: Final = {"overwritten": OVERWRITTEN, "failure": FAILURE}
_IDS: Final[list[Field]] = ["conversation", "response_id", "node", "parent_node"]
_PADDING: Final = string.whitespace + '"'


class Role(Struct, gc=False):
    """What a span's name and labels say. It is shared, so nothing may change it."""

    plan: Plan
    step: Step  # With its kind and names.
    ids: list[tuple[Field, Place]]  # The names that differ from span to span, and so are still to be read.
    called: Any = None  # The whole text from which a tool's name was taken.
    error: str | None = None  # If the span only says that a call failed, the message for one that has none.
    is_reusable: bool = True  # For every span with that name and those labels.


class Roles:
    """Tells roles by one table. It holds no state, so threads can share it."""

    def __init__(self, table: Table, content: Content) -> None:
        self._kinds = {value.lower(): kind for value, kind in table.kinds.items()} | table.kinds
        self._flags = DETACHED * table.trace_per_call | QUEUED * table.queued_agents
        self._flags |= UNTIMED * table.untimed_turns
        self._is_handoff, self._is_other_model = content.is_handoff, any_of(table.other_models).fullmatch

    def of(self, name: str, parent: str | None, plan: Plan, get: Getter) -> Role:
        """`parent` is the name of an open span's parent, and None for a span that has ended."""
        kind, rule, named = self._kind(name, parent, plan, get)
        step = Step(_KINDS.get(kind, OTHER), flags=self._flags | _FLAGS_OF_KIND.get(kind, 0))
        ids = [(field, plan.places[field]) for field in _IDS if field in plan.places]
        role = Role(plan, step, [(field, place) for field, place in ids if field == "conversation"])
        if step.kind == OTHER:
            return role

        def label(field: Field) -> Any:
            place = plan.places.get(field)
            role.is_reusable &= not isinstance(place, list)  # It lies inside a value that is no label.
            return place and get(place)

        step.model, step.provider = short_name(label("model")), short_name(label("provider"))
        if step.model and step.kind == MODEL and self._is_other_model(step.model.lower()):
            role.step = Step(OTHER)
            return role
        role.ids, step.agent = ids, short_name(label("agent")) or agent_in_span(named.get("agent"))
        if step.model and (host := host_name(label("server"))):
            step.provider = f"{step.provider or ''}@{host}"
        if step.kind == MODEL:
            step.instrumentor = plan.instrumentor
            step.flags |= PRESUMED if rule and (rule.when, rule.kind) == ("unknown", "model") else 0
        elif step.kind == TOOL:
            role.called = label("tool") or named.get("tool") or name
            role.error = rule.error if rule and rule.kind == "failure" else None
            step.tool, step.delegate = tool_name(role.called), short_name(label("delegate"))
            step.flags |= MCP if label("mcp") else 0
            step.flags |= HANDOFF if step.tool and self._is_handoff(step.tool) else 0
            role.is_reusable &= role.called == step.tool  # Or else it has arguments, which are not kept.
        return role

    def _kind(
        self, name: str, parent: str | None, plan: Plan, get: Getter
    ) -> tuple[str, Rule | None, dict[str, str]]:
        """Also gives the rule that held, and the names that its pattern found."""
        kind, kinds = "unmarked", self._kinds
        for key in plan.kind_keys:
            if isinstance(value := get(key), str):
                kind = kinds.get(value) or kinds.get(value[:MAX_NAME].strip(_PADDING).lower(), "unknown")
                break
        for rule, pattern in plan.rules.get(kind, ()):
            if rule.open and (parent is None or rule.parent not in (None, parent)):
                continue
            if rule.equals and str(get(rule.has)).lower() != rule.equals:
                continue
            if match := pattern.fullmatch(name):
                return rule.kind, rule, match.groupdict()
        return kind, None, {}
