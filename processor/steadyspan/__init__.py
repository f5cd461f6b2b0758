"""Tells when an LLM agent is stuck, from its spans."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from steadyspan.analysis.report.api import Problem, Report, Run, analyze
    from steadyspan.guard import BudgetTooSmall, Guard, Tripped, decimate
    from steadyspan.kernels.drift import drift
    from steadyspan.sdk.install import install
    from steadyspan.sdk.processor import StabilityProcessor
    from steadyspan.settings import Settings, SettingsError
    from steadyspan.verdict import Suspect, Verdict
else:
    _NAMES_IN = {
        "analysis.report.api": ("Problem", "Report", "Run", "analyze"),
        "guard": ("BudgetTooSmall", "Guard", "Tripped", "decimate"),
        "kernels.drift": ("drift",),
        "sdk.install": ("install",),
        "sdk.processor": ("StabilityProcessor",),
        "settings": ("Settings", "SettingsError"),
        "verdict": ("Suspect", "Verdict"),
    }

    def __getattr__(name):
        """Each part is loaded on first use: the guard needs no SDK, and the processor no guard or report."""
        if name == "guard":  # It has public names of its own.
            return import_module("steadyspan.guard")
        for module, names in _NAMES_IN.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f"steadyspan.{module}"), name)
                return value
        raise AttributeError(f"module 'steadyspan' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = [
    "BudgetTooSmall",
    "Guard",
    "Problem",
    "Report",
    "Run",
    "Settings",
    "SettingsError",
    "StabilityProcessor",
    "Suspect",
    "Tripped",
    "Verdict",
    "analyze",
    "decimate",
    "drift",
    "install",
]
