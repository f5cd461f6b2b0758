"""The format of a dialect table, and its loading. `make docs` makes the reference from the comments here."""

import re
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from steadyspan.dialects.envelopes import UNWRAPPERS
from steadyspan.interrupts import raise_if_interrupt
from steadyspan.settings import SettingsError

Kind = Literal["model", "tool", "agent", "other"]
Field = Literal[
    "input_tokens", "output_tokens",  # Zero, negative counts and those over 100 million are unknown.
    "cache_read_tokens", "cache_write_tokens",  # They count as input.
    "total_tokens",  # Used only to tell whether the input holds the cached tokens.
    "model", "provider", "server",  # They choose the price. Of a server's URL, only the host is kept.
    "input", "output",  # A model call's messages. Their shape is recognised, so a table does not name it.
    "instructions",  # The system prompt, where it is not among the messages.
    "response_id",  # Tells two spans of one call from two calls. On a tool span, its id in log records.
    "finish_reason",  # One reason, a list, or a list as JSON.
    "compacted",  # True if the history was compacted for this call.
    "node", "parent_node",  # The step's place in a search tree.
    "tool", "arguments", "result",  # Of a tool call. The tool's name defaults to the span's.
    "exit_code",  # Of a tool's command.
    "delegate",  # An agent that works under this tool span, and has no span of its own.
    "mcp",  # Present on a protocol span, which may repeat the tool span above it.
    "agent",  # The agent's name.
    "conversation",  # An id by which a later trace can continue the run.
    "request",  # With `trace_per_call`: the id of the user's request that the call serves.
    "status", "error_type",  # It failed if it has an error type, or a status of `error` or `failure`.
    "error_message",  # Why it failed, where that is not the status message.
    "cut",  # True if the instrumentation cut the content short.
]  # fmt: skip
Gap = Literal[
    "tokens", "content", "tools", "tool_content", "limit", "cut", "errors", "root", "overwritten", "orphans"
]

MAX_TABLE_BYTES = 1 << 18

_T = TypeVar("_T")


class Source(Struct, frozen=True, forbid_unknown_fields=True):
    """One place where a field may be found. In a table, a plain string stands for its `key`."""

    key: str = ""  # The attribute.
    event: str | None = None  # Look in the last event of this name, not in the span's attributes.
    path: str = ""  # Dotted steps into a JSON value, as in `choices.0.message`.
    quoted: bool = False  # The value is a JSON string, quotes included.
    plus: tuple[str, ...] = ()  # Counts to add to this one: more paths if it has a path, or else more keys.
    needs: str | None = None  # Trust the source only if the span has this key too.
    # How messages are stored: as a list, as one message's text, under numbered keys with `*` for the number,
    # or in one `gen_ai.ROLE.message` event each.
    layout: Literal["json", "text", "flattened", "events"] = "json"

    def __post_init__(self) -> None:
        if not self.key and self.layout != "events":
            raise ValueError("a source needs a `key`")
        if self.layout == "flattened" and "*" not in self.key:
            raise ValueError("a flattened `key` needs a `*` where the message's number goes")

    def is_plain(self) -> bool:
        """Whether the value is just the attribute at `key`."""
        return not (self.event or self.path or self.quoted or self.plus)

    def in_events(self) -> bool:
        return self.event is not None or self.layout == "events"

    def telltales(self) -> set[str]:
        """The attribute keys without which a span cannot have this source."""
        if self.layout == "flattened":
            return {self.needs or self.key.replace("*", "0") + ".role"}
        return {key for key in (self.needs, None if self.in_events() else self.key) if key}


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    """An exception to what the kind key says. The first rule whose conditions all hold sets the kind.

    A `failure` span says how the tool call above it failed. An `overwritten` span holds only the last of
    several model calls, so its run is `partial`.
    """

    # The kind that `kinds` gave, or `unknown` for a value that it lacks.
    when: Kind | Literal["unmarked", "unknown"]
    kind: Kind | Literal["failure", "overwritten"]  # The kind to give it.
    span: str | None = None  # An expression for the span's name. Groups named `agent` and `tool` give names.
    has: str | None = None  # This attribute is present.
    lacks: str | None = None  # This one is absent.
    open: bool = False  # It holds only until the span ends.
    parent: str | None = None  # The name of an open span's parent.
    equals: str | None = None  # The value of the attribute that it `has`, in lower case.
    error: str = ""  # For a `failure` whose span has no message.

    def __post_init__(self) -> None:
        check_patterns([self.span or ""])
        if self.parent and not self.open:
            raise ValueError("a rule with `parent` needs `open: true`")
        if self.equals and not self.has:
            raise ValueError("a rule with `equals` needs `has`")


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One dialect. Its lists go before those of the table that it extends.

    The user's tables are tried first, last listed first; then shipped ones that name the span's scope; then
    the rest. The first with one of its `kind_keys` on the span reads it, or else the first with one of its
    `markers`. Regular expressions must match the whole text, except those for `noise`.
    """

    name: str  # Shown by `doctor`, and used by `extends`.
    extends: str | None = None  # A shipped table, or one listed earlier. All but `scopes` is inherited.
    scopes: tuple[str, ...] = ()  # Instrumentation scopes to read. `acme` also matches `acme.llm`.
    kind_keys: tuple[str, ...] = ()  # Attributes that say what a span is. The first one present counts.
    kinds: dict[str, Kind] = {}  # Their values, each mapped to `model`, `tool`, `agent` or `other`.
    # Attributes that show this dialect on an `unmarked` span, with no kind key.
    markers: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()  # Exceptions to `kinds`.
    fields: dict[Field, tuple[str | Source, ...]] = {}  # For each field, its sources, best first.
    input_excludes_cache: bool = False  # `input_tokens` never holds the cached tokens.
    queued_agents: bool = False  # An agent span outlives its parent, which waits for it.
    untimed_turns: bool = False  # A model span does not cover its call's time.
    trace_per_call: bool = False  # Each call starts a new trace, and one request makes a run.
    request_ids: tuple[str, ...] = ()  # Expressions for the values of `request` that count.
    noise: tuple[str, ...] = ()  # Expressions for what changes at every call, at a result's start or end.
    unwrap: tuple[str, ...] = ()  # The unwrappers for tools' arguments and results.
    placeholders: tuple[str, ...] = ()  # Expressions for text that stands in for withheld content.
    handoffs: tuple[str, ...] = ()  # Expressions for the names of tools that pass the work on.
    other_models: tuple[str, ...] = ()  # Expressions for lower-case names of models that take no turns.
    control_flow: tuple[str, ...] = ()  # Exception classes that mean a pause or a handoff, not a failure.
    length_limits: tuple[str, ...] = ()  # Finish reasons, in lower case, that mean the length limit.
    advice: dict[Gap, str] = {}  # The fix that `doctor` prints for each gap.

    def __post_init__(self) -> None:
        check_patterns(self.placeholders + self.handoffs + self.other_models + self.noise + self.request_ids)
        for field in self.fields.keys() - {"input", "output"}:
            if any(source.layout != "json" for source in self.sources(field)):
                raise ValueError(f"`fields.{field}`: only `input` and `output` have a `layout`")
        if unknown := [name for name in self.unwrap if name not in UNWRAPPERS]:
            raise ValueError(f"`unwrap`: `{unknown[0]}` is not one of {sorted(UNWRAPPERS)}")

    def sources(self, field: Field) -> tuple[Source, ...]:
        """Where to look for a field, best first."""
        return tuple(Source(item) if isinstance(item, str) else item for item in self.fields.get(field, ()))

    def attribute_keys(self) -> frozenset[str]:
        """The attribute keys whose presence can change how a span is read."""
        sources = [source for field in self.fields for source in self.sources(field)]
        found = (key for source in sources for key in source.telltales())
        added = (key for source in sources if not source.path for key in source.plus)
        tested = (key for rule in self.rules for key in (rule.has, rule.lacks) if key)
        return frozenset({*self.kind_keys, *self.markers, *found, *added, *tested})


@cache
def built_in() -> tuple[Table, ...]:
    """The shipped tables, each after the one that it extends, and the standard one first."""
    waiting = [parse_table(file, Table, "dialect", shipped=True) for file in shipped_files("dialects")]
    done: dict[str, Table] = {}
    while ready := [t for t in waiting if t.name not in done and (t.extends is None or t.extends in done)]:
        done |= {table.name: _extended(table, done) for table in ready}
    return tuple(done.values())


def load(paths: Iterable[str]) -> tuple[Table, ...]:
    """The user's tables. Each may extend a shipped one, or one listed before it."""
    known = {table.name: table for table in built_in()}
    tables = []
    for path in paths:
        table = parse_table(Path(path), Table, "dialect")
        if table.extends and table.extends not in known:
            raise SettingsError(f"dialect {path}: `extends` must be one of {sorted(known)}")
        table = known[table.name] = _extended(table, known)
        if not table.kind_keys and not table.markers:
            raise SettingsError(f"dialect {path}: no span can match without `kind_keys` or `markers`")
        tables.append(table)
    return tuple(tables)


def shipped_files(folder: str) -> list[Path]:
    return sorted(Path(import_module("steadyspan.semconv").__path__[0], folder).glob("*.yaml"))


def parse_table(file: Path, kind: type[_T], what: str, shipped: bool = False) -> _T:
    import yaml  # Slow to import, and `import steadyspan` does not need it.

    # libyaml is ten times as quick, but has no limit on nesting.
    loader = yaml.CSafeLoader if shipped and yaml.__with_libyaml__ else yaml.SafeLoader
    try:
        with file.open("rb") as stream:
            text = stream.read(MAX_TABLE_BYTES + 1)
        if len(text) > MAX_TABLE_BYTES:
            raise ValueError(f"it is larger than {MAX_TABLE_BYTES:,} bytes")
        return msgspec.convert(yaml.load(text, loader), kind)
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise_if_interrupt(error)
        raise SettingsError(f"cannot read {what} {file}: {error}".replace("`$.", "`")) from None


def _extended(table: Table, known: dict[str, Table]) -> Table:
    if table.extends is None:
        return table
    base = known[table.extends]
    merged: dict[str, Any] = {}
    for name, own in msgspec.structs.asdict(table).items():
        if isinstance(own, dict | bool):
            merged[name] = getattr(base, name) | own
        elif isinstance(own, tuple) and name != "scopes":
            merged[name] = tuple(dict.fromkeys(own + getattr(base, name)))
    for field in table.fields.keys() & base.fields.keys():
        merged["fields"][field] = tuple(dict.fromkeys(table.fields[field] + base.fields[field]))
    return msgspec.structs.replace(table, **merged)


def check_patterns(patterns: Iterable[str]) -> None:
    for pattern in patterns:
        try:
            re.compile(f"(?:{pattern})")
        except re.error as error:
            raise ValueError(f"`{pattern}` is not a regular expression: {error.msg}") from None
