"""Fits the two energy thresholds, and any caps that help, to a user's own runs."""

import math
from bisect import bisect_left
from functools import cache, partial
from typing import Any, Final, NamedTuple

import msgspec
from msgspec.structs import replace

from steadyspan.analysis.evaluation.caps import Fit, fit_caps
from steadyspan.analysis.evaluation.labelled import LEVELS, Course, Labelled, course, first_alarm
from steadyspan.analysis.evaluation.scores import score
from steadyspan.analysis.figures import plural
from steadyspan.analysis.labels import Label
from steadyspan.inputs.files import InputError
from steadyspan.runs.replay import Replay
from steadyspan.settings import MAX_ENERGY, Settings
from steadyspan.verdict import State

_THRESHOLDS: Final = ("warning_energy", "unstable_energy")
# From half of the default to 16 times it. Any lower, and one retry or one second look raises an alarm.
_FACTORS: Final = [2 ** (step / 16) for step in range(-16, 65)]
_DOUBT: Final = 0.05


class Calibration(NamedTuple):
    settings: Settings
    measured: list[str]
    doubts: list[str]  # What the runs cannot support.

    def to_toml(self) -> str:
        """The thresholds, with every other setting that is not at its default."""
        values, defaults = (
            msgspec.to_builtins(one, order="deterministic") for one in (self.settings, Settings())
        )
        kept = {
            name: value for name, value in values.items() if name in _THRESHOLDS or value != defaults[name]
        }
        comments = "".join(f"# {line}\n" for line in self.measured + self.doubts)
        return comments + msgspec.toml.encode(_without_nones(kept)).decode()


def calibrate(
    traces: Labelled, settings: Settings, targets: dict[State, float], *, caps: bool
) -> Calibration:
    """The lowest thresholds at which the expected false-alarm rate on new runs is within each target.

    A threshold also shapes the energy's course, so each candidate is tried by judging the runs again.
    """
    solved = sum(traces.reduced(settings, lambda label, _: not label.failed))
    if not solved:
        raise InputError("none of the labelled runs is solved, and only solved runs show false alarms")
    fitted, doubts, notes = _pinned(settings), list[str](), list[str]()
    for level in LEVELS:
        target, name = targets[level], f"{level}_energy"
        ladder = [round(getattr(Settings(), name) * factor, 2) for factor in _FACTORS]
        # With fewer, even no false alarm at all does not show that the rate is under the target.
        if solved < (needed := math.ceil(math.log(_DOUBT) / math.log1p(-target))):
            current = getattr(settings, name)
            ladder = [current, *(energy for energy in ladder if energy > current)]
            doubts.append(
                f"Too few runs for {target * 100:g}% false alarms on {LEVELS[level]}: that takes "
                f"{needed:,} solved runs, not {solved:,}. So {name} was not allowed to fall."
            )
        false_alarms = cache(partial(_false_alarms, traces, fitted, level))
        # A new run is as likely as each of these to be the noisiest, so it counts as one more.
        allowed = max(0, math.floor(target * (solved + 1) + 1e-9) - 1)
        if (fewest := false_alarms(ladder[-1])) > allowed:
            doubts.append(
                f"No {name} reaches {target * 100:g}%: {plural(fewest, 'solved run')} of {solved:,} would be "
                "flagged even at the highest. `steadyspan report` names the patterns."
            )
        # False alarms fall as the threshold rises, so their negatives are in order.
        lowest = bisect_left(ladder, -max(allowed, fewest), key=lambda energy: -false_alarms(energy))
        fitted = _with_threshold(fitted, level, ladder[lowest])
        if caps and level == "unstable":
            fit = fit_caps(traces, fitted, allowed)
            fitted, notes = fit.settings, _cap_notes(fit)
            if fit.caps and (expected := (fit.false_alarms + len(fit.caps)) / (solved + 1)) > target:
                doubts.append(
                    f"With these caps, expect about {expected:.1%} false alarms on new runs. "
                    "--no-caps leaves them out."
                )
    return Calibration(fitted, _measured(traces, fitted) + notes, doubts)


def _cap_notes(fit: Fit) -> list[str]:
    notes = [
        f"A cap catches more: {setting} = {limit}" + (f" for the agent {agent!r}." if agent else ".")
        for (agent, setting), limit in fit.caps.items()
    ]
    if fit.caps and fit.settings.unstable_energy == MAX_ENERGY:
        notes.append("Caps do best here with all of the false alarms, so the patterns will only warn.")
    return notes


def _pinned(settings: Settings) -> Settings:
    """An agent with one threshold of its own keeps both, so that the two cannot cross."""
    agents = dict(settings.agents)
    for name, own in settings.agents.items():
        if not own.keys().isdisjoint(_THRESHOLDS):
            agents[name] = {key: getattr(settings, key) for key in _THRESHOLDS} | own
    return replace(settings, agents=agents)


def _with_threshold(settings: Settings, level: State, energy: float) -> Settings:
    if level == "unstable":
        return replace(settings, unstable_energy=energy, warning_energy=min(settings.warning_energy, energy))
    return replace(settings, warning_energy=min(energy, settings.unstable_energy))


def _false_alarms(traces: Labelled, settings: Settings, level: State, energy: float) -> int:
    tried = _with_threshold(settings, level, energy)
    return sum(
        traces.reduced(tried, lambda _, judged: first_alarm(judged, level) is not None, solved_only=True)
    )


def _measured(traces: Labelled, settings: Settings) -> list[str]:
    def reduce(label: Label, judged: Replay) -> tuple[Course, dict[State, int | None]]:
        return course(label, judged), {level: first_alarm(judged, level) for level in LEVELS}

    courses, alarms = zip(*traces.reduced(settings, reduce), strict=True)
    lines = [f"Fitted to {plural(len(courses), 'run')}. On those, with 95% intervals:"]
    for level in LEVELS:
        false_alarms, caught, saved = score(courses, [found[level] for found in alarms]).cells()
        energy = getattr(settings, f"{level}_energy")
        lines.append(
            f"  {LEVELS[level]} at {energy:g}: false alarms {false_alarms}, caught {caught}, saved {saved}"
        )
    return lines


def _without_nones(table: dict[str, Any]) -> dict[str, Any]:
    """TOML has no null."""
    return {
        key: _without_nones(value) if isinstance(value, dict) else value
        for key, value in table.items()
        if value is not None
    }
