"""The one settings object, filled from keywords, then STEADYSPAN_* variables, then a TOML file."""

import os
from pathlib import Path
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import Meta, Struct

from steadyspan.interrupts import raise_if_interrupt

MAX_ENERGY: Final = 500.0

Positive = Annotated[float, Meta(gt=0, le=1e15)]
Energy = Annotated[float, Meta(gt=0, le=MAX_ENERGY)]
Text = Annotated[str, Meta(pattern=r"\w")]
Count = Annotated[int, Meta(gt=0, le=10**15)]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]
Kernel = Literal["decimation", "drift"]

PER_AGENT = frozenset(
    {"warning_energy", "unstable_energy", "token_budget", "turn_budget", "polling_tools", "patience_seconds",
     "policies"}
)  # fmt: skip


class SettingsError(ValueError):
    """A setting cannot be used. The message names it and says why."""


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars for a million tokens.

    A model without one gets its list price from the genai-prices package, with no network access. Upgrade
    that package for newer prices. The provider is told from the server's host, the span's provider or the
    model's name, in that order. Wasted dollars are a run's cost times its share of wasted tokens.
    """

    input: Dollars  # Input tokens.
    output: Dollars  # Output tokens.
    cache_read: Dollars | None = None  # Tokens read from the prompt cache. By default, as other input.
    cache_write: Dollars | None = None  # Tokens written to it. Likewise.


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings of the span processor, the guard and every command. Build one with `Settings.load`.

    A value comes from a keyword or a flag; or else from a variable, named `STEADYSPAN_` and the setting in
    capitals, with lists split by commas and tables as JSON; or else from the TOML file that `config=`,
    `--config` or `STEADYSPAN_CONFIG` names. A bad value raises `SettingsError` at start-up.
    """

    # The energy at which an agent is `warning`. If left alone, it is never above `unstable_energy`.
    warning_energy: Energy = 9.0
    # The energy at which it is `unstable`, at most 500. `steadyspan calibrate` fits both.
    unstable_energy: Energy = 10.0
    # Input and output tokens that a run may spend. Under `agents`, that one agent may spend on one task.
    token_budget: Count | None = None
    # The same, in turns.
    turn_budget: Count | None = None
    # Dollars that a guard's run may spend. Spans are not priced as they end, so only the guard reads it.
    cost_budget: Positive | None = None
    # Tools whose unchanged answer is always a wait, and so at most a warning.
    polling_tools: frozenset[str] = frozenset()
    # How long quick polls may go unchanged before they count as a loop.
    patience_seconds: Positive = 600.0
    # Texts, by name, that say what an agent is for. Turns that match none are `policy_drift`. The match is on
    # the first 127 distinct terms, so use the words that the agent uses for its proper work.
    policies: dict[str, Text] = {}
    # Which kernels run beside stability.
    kernels: frozenset[Kernel] = frozenset({"decimation", "drift"})
    # Runs in flight. Past this, the longest idle run is evicted and reported as `partial`.
    max_runs: Count = 100_000
    # Memory for runs in flight, with the same effect. The gateway has `--max-memory-mib` instead.
    max_memory_mib: Count = 192
    # A run with no step for this long expires.
    idle_seconds: Positive = 3600.0
    # YAML files with dialects of your own.
    dialects: tuple[str, ...] = ()
    # YAML files that say how your own tools report failures.
    outcomes: tuple[str, ...] = ()
    # An attribute of the root span that says that the run failed, as a status of ERROR does.
    failure_attribute: str | None = None
    # Your own prices, by model. They come before list prices, at every provider.
    prices: dict[str, Price] = {}
    # Also emit each run's verdict as a `gen_ai.evaluation.result` log event under its root span. Its
    # `gen_ai.evaluation.name` is `steadyspan.stability`, its label is the state, and its explanation the
    # evidence.
    evaluation_events: bool = False
    # Tables by agent name, which override settings for that agent.
    agents: dict[str, dict[str, Any]] = {}

    @classmethod
    def load(cls, config: str | os.PathLike[str] | None = None, **keywords: Any) -> "Settings":
        """Merge keywords (None means not given), the environment, and `config` or $STEADYSPAN_CONFIG."""
        path = config or os.environ.get("STEADYSPAN_CONFIG")
        given = {name: value for name, value in keywords.items() if value is not None}
        settings = _checked({**(_from_file(Path(path)) if path else {}), **_from_environment(), **given})
        for name, overrides in settings.agents.items():
            if shared := sorted(overrides.keys() - PER_AGENT):
                raise SettingsError(f"agents.{name}: `{shared[0]}` is not one of {sorted(PER_AGENT)}")
            settings.for_agent(name)
        return settings

    def for_agent(self, name: str | None) -> "Settings":
        """These settings, with the overrides in `agents[name]`."""
        if name is None or name not in self.agents:
            return self
        return _checked({**msgspec.structs.asdict(self), **self.agents[name]}, f"agents.{name}: ")


def settings_from(settings: Settings | None, keywords: dict[str, Any]) -> Settings:
    """For a constructor that takes either."""
    if settings is not None and (keywords or not isinstance(settings, Settings)):
        raise TypeError("give either a Settings object or keywords, such as token_budget=100_000")
    return settings or Settings.load(**keywords)


def _checked(values: dict[str, Any], where: str = "") -> Settings:
    try:
        settings = msgspec.convert(msgspec.to_builtins(values, enc_hook=os.fspath), Settings, strict=False)
    except (msgspec.ValidationError, TypeError) as error:
        raise SettingsError(f"{where}bad setting: {error}".replace("`$.", "`")) from None
    if settings.warning_energy <= settings.unstable_energy:
        return settings
    if settings.warning_energy != Settings().warning_energy:
        raise SettingsError(f"{where}`warning_energy` must not be above `unstable_energy`")
    return msgspec.structs.replace(settings, warning_energy=settings.unstable_energy)


def _from_file(path: Path) -> dict[str, Any]:
    try:
        return msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=dict[str, Any])
    except (OSError, UnicodeError, RecursionError, msgspec.DecodeError) as error:
        raise_if_interrupt(error)
        raise SettingsError(f"cannot read settings from {path}: {error}") from None


def _from_environment() -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, default in zip(Settings.__struct_fields__, Settings.__struct_defaults__, strict=True):
        if text := os.environ.get(f"STEADYSPAN_{name.upper()}", "").strip():
            values[name] = _parsed(name, text, default)
    return values


def _parsed(name: str, text: str, default: object) -> Any:
    if isinstance(default, tuple | frozenset):
        return [item.strip() for item in text.split(",") if item.strip()]
    if name not in ("policies", "prices", "agents"):
        return text
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError as error:
        raise SettingsError(f"STEADYSPAN_{name.upper()} must be a JSON object: {error}") from None
