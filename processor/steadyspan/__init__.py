"""Tells when an LLM agent is stuck, from its spans."""

from importlib import import_module
from typing import TYPE_CHECKING

from steadyspan.kernels.drift import drift
from steadyspan.sdk.install import install
from steadyspan.sdk.processor import StabilityProcessor
from steadyspan.settings import Settings, SettingsError
from steadyspan.verdict import Suspect, Verdict

if TYPE_CHECKING:
    from steadyspan.guard import BudgetTooSmall, Guard, Tripped, decimate
else:

    def __getattr__(name):
        """The guard is loaded on first use, as the span processor does not need it."""
        if name not in __all__:
            raise AttributeError(f"module 'steadyspan' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module("steadyspan.guard"), name)
        return value


__all__ = [
    "BudgetTooSmall",
    "Guard",
    "Settings",
    "SettingsError",
    "StabilityProcessor",
    "Suspect",
    "Tripped",
    "Verdict",
    "decimate",
    "drift",
    "install",
]
