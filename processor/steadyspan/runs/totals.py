"""Turns a sequence's state into attributes, and a tally into a verdict."""

from typing import Final

from steadyspan.patterns.diagnose import Finding, diagnose
from steadyspan.runs.run import Run, Tally
from steadyspan.runs.sequence import Sequence
from steadyspan.verdict import STATES, Attributes, Suspect, Verdict

_SIGNALS: Final = [
    tuple(name for bit, name in enumerate(("tokens", "tools", "content", "partial")) if saw >> bit & 1)
    for saw in range(16)
]
PARTIAL: Final = 8


def note_trouble(sequence: Sequence, *tallies: Tally) -> Finding:
    """Diagnose a sequence that is not stable, and keep the finding in each tally where it is the worst."""
    finding = diagnose(sequence)
    for tally in tallies:
        tally.keep_if_worst(finding, sequence)
    return finding


def step_attributes(sequence: Sequence, finding: Finding | None) -> Attributes:
    """What every model and tool span gets."""
    attributes: Attributes = {"steadyspan.state": "stable", "steadyspan.turn": sequence.readings.turns or 1}
    if finding:
        attributes["steadyspan.state"] = STATES[finding.state]
        attributes["steadyspan.pattern"] = finding.pattern
        attributes["steadyspan.confidence"] = finding.confidence
    return attributes


def suspect_of(
    run: Run, tally: Tally, owner: int | None, last: Sequence | None, agent: str | None = None
) -> Suspect:
    """The suspect for a failure of the run, or of the agent span `owner`. At worst, the `last` step taken."""
    onset = tally.worst.suspect if tally.worst and STATES[tally.worst.state] == "unstable" else None
    if suspect := run.trail.suspect(owner, onset) if run.trail else onset:
        return suspect
    if last is None:
        return Suspect(agent)
    here = last.readings.here
    return Suspect(last.agent, last.tools.get(here.tool), here.turn or 1, f"{here.span_id:016x}")


def verdict_of(tally: Tally, saw: int, suspect: Suspect | None = None) -> Verdict:
    """The verdict on a tally. `suspect` is for a failure, and takes the place of a pattern's onset."""
    turns = input_tokens = output_tokens = 0
    for usage in tally.usage.values():
        turns += usage.calls
        input_tokens += usage.input_tokens
        output_tokens += usage.output_tokens
    if (worst := tally.worst) is None:
        return Verdict(
            turns=turns,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            signals=_SIGNALS[saw],
            suspect=suspect,
        )
    return Verdict(
        state=STATES[worst.state],
        pattern=worst.pattern,
        confidence=worst.confidence,
        recovered=tally.troubled is not None and not tally.troubled.readings.state,
        turns=turns,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        wasted_tokens=min(tally.wasted, input_tokens + output_tokens),
        signals=_SIGNALS[saw],
        evidence=worst.words.evidence,
        suggestion=worst.words.suggestion,
        nudge=worst.words.nudge,
        suspect=suspect or worst.suspect,
    )
