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

_PER_AGENT = frozenset(
    {"warning_energy", "unstable_energy", "token_budget", "turn_budget", "polling_tools", "patience_seconds",
     "policies"}
)  # fmt: skip


class SettingsError(ValueError):
    """A setting cannot be used. The message names it and says why."""


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars for a million tokens. Cached tokens cost as much as other input unless priced apart."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Every field is described in docs/settings.md. Build one with `Settings.load`, which validates."""

    warning_energy: Energy = 9.0
    unstable_energy: Energy = 10.0
    token_budget: Count | None = None
    turn_budget: Count | None = None
    cost_budget: Positive | None = None
    polling_tools: frozenset[str] = frozenset()
    patience_seconds: Positive = 600.0
    policies: dict[str, Text] = {}
    kernels: frozenset[Kernel] = frozenset({"decimation", "drift"})
    max_runs: Count = 100_000
    max_memory_mib: Count = 192
    idle_seconds: Positive = 3600.0
    dialects: tuple[str, ...] = ()
    outcomes: tuple[str, ...] = ()
    failure_attribute: str | None = None
    prices: dict[str, Price] = {}
    evaluation_events: bool = False
    agents: dict[str, dict[str, Any]] = {}

    @classmethod
    def load(cls, config: str | os.PathLike[str] | None = None, **keywords: Any) -> "Settings":
        """Merge keywords (None means not given), the environment, and `config` or $STEADYSPAN_CONFIG."""
        path = config or os.environ.get("STEADYSPAN_CONFIG")
        given = {name: value for name, value in keywords.items() if value is not None}
        settings = _checked({**(_from_file(Path(path)) if path else {}), **_from_environment(), **given})
        for name, overrides in settings.agents.items():
            if shared := sorted(overrides.keys() - _PER_AGENT):
                raise SettingsError(f"agents.{name}: `{shared[0]}` is not one of {sorted(_PER_AGENT)}")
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
