"""The format of a dialect table, and its loading. docs/dialects.md describes each field."""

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
    "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "model", "response_id",
    "finish_reason", "compacted", "input", "output", "agent", "tool", "delegate", "arguments", "result",
    "status", "error_type", "mcp", "node", "parent_node", "total_tokens", "provider", "server",
    "conversation", "exit_code", "instructions", "error_message", "cut", "request",
]  # fmt: skip
Gap = Literal[
    "tokens", "content", "tools", "tool_content", "limit", "cut", "errors", "root", "overwritten", "orphans"
]

MAX_TABLE_BYTES = 1 << 18

_T = TypeVar("_T")


class Source(Struct, frozen=True, forbid_unknown_fields=True):
    """One place where a field may be found."""

    key: str = ""
    event: str | None = None  # Look in the last event of this name, not in the span's attributes.
    path: str = ""  # Dotted steps into a JSON value.
    quoted: bool = False  # The value is a JSON string, quotes included.
    plus: tuple[str, ...] = ()  # Counts to add to this one: more paths if it has a path, or else more keys.
    needs: str | None = None  # Trust the source only if the span has this key too.
    layout: Literal["json", "text", "flattened", "events"] = "json"  # How messages are stored.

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
    """An exception to what the kind key says. Groups named `agent` and `tool` in `span` give names."""

    when: Kind | Literal["unmarked", "unknown"]
    kind: Kind | Literal["failure", "overwritten"]
    span: str | None = None
    has: str | None = None
    lacks: str | None = None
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
    """One dialect. Its lists go before those of the table that it extends."""

    name: str
    extends: str | None = None
    scopes: tuple[str, ...] = ()
    kind_keys: tuple[str, ...] = ()
    kinds: dict[str, Kind] = {}
    markers: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()
    fields: dict[Field, tuple[str | Source, ...]] = {}
    input_excludes_cache: bool = False
    queued_agents: bool = False
    untimed_turns: bool = False
    trace_per_call: bool = False
    request_ids: tuple[str, ...] = ()
    noise: tuple[str, ...] = ()
    unwrap: tuple[str, ...] = ()
    placeholders: tuple[str, ...] = ()
    handoffs: tuple[str, ...] = ()
    other_models: tuple[str, ...] = ()
    control_flow: tuple[str, ...] = ()
    length_limits: tuple[str, ...] = ()
    advice: dict[Gap, str] = {}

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
