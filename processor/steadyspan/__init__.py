"""Tells when an LLM agent is stuck, from its spans."""

from importlib import import_module
from typing import TYPE_CHECKING

from steadyspan.kernels.drift import drift
from steadyspan.sdk.install import install
from steadyspan.sdk.processor import StabilityProcessor
from steadyspan.settings import Settings, SettingsError
from steadyspan.verdict import Suspect, Verdict

if TYPE_CHECKING:
    from steadyspan.analysis.report.api import Problem, Report, Run, analyze
    from steadyspan.guard import BudgetTooSmall, Guard, Tripped, decimate
else:

    def __getattr__(name):
        """The guard and the report are loaded on first use, as the span processor needs neither."""
        if name not in __all__:
            raise AttributeError(f"module 'steadyspan' has no attribute {name!r}")
        module = "analysis.report.api" if name in ("Problem", "Report", "Run", "analyze") else "guard"
        value = globals()[name] = getattr(import_module(f"steadyspan.{module}"), name)
        return value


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
