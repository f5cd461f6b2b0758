"""Scores who, when and what against labels, beside trivial baselines and other attributors."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from statistics import fmean
from typing import Any, Final, NamedTuple, TypeAlias

from rich.console import Console

from steadyspan.analysis.findings import Findings, Judgement
from steadyspan.analysis.labels import Label, folded, read_rows
from steadyspan.analysis.terminal import table
from steadyspan.analysis.traces import of_run
from steadyspan.attribution.candidates import suspects
from steadyspan.attribution.features import ERROR_TYPES
from steadyspan.inputs.files import InputError
from steadyspan.runs.replay import JudgedStep
from steadyspan.runs.report import RunReport
from steadyspan.verdict import Suspect

_LENGTHS: Final = {10: "up to 10 turns", 25: "11 to 25 turns", 50: "26 to 50 turns"}
_LONGEST: Final = "over 50 turns"
_MEASURES: Final = {
    "who": "Who",
    "step": "Exact step",
    "within_one": "Within one",
    "top_three": "Top three",
    "type_macro_f1": "Type (macro-F1)",
}


class Guess(NamedTuple):
    agent: str | None = None
    span_id: int = 0
    error_type: str | None = None

    @classmethod
    def of(cls, suspect: Suspect) -> "Guess":
        return cls(suspect.agent, int(suspect.span_id or "0", 16), suspect.error_type)


class _Outcome(NamedTuple):
    """One attributor on one run. None stands for what the label does not say."""

    length: str
    hits: dict[str, bool | None]
    error_type: str | None
    guessed_type: str | None


Scored: TypeAlias = tuple[Judgement | None, dict[str, _Outcome]]  # One run, by attributor.


def wanted(labels: Mapping[int, Label]) -> bool:
    """Whether the labels say who or what was at fault."""
    return any(map(_blames, labels.values()))


def _blames(label: Label) -> bool:
    return label.failed and not label.columns.keys().isdisjoint(("agent", "span_ids", "error_type"))


def read_predictions(path: Path) -> dict[int, list[Guess]]:
    """Another attributor's guesses by trace id. Several rows for one trace are ranked from the top."""
    guesses: dict[int, list[Guess]] = defaultdict(list)
    for line, trace_id, row in read_rows(path):
        span_ids = _span_ids(row.get("span_id") or row.get("span_ids", ""), f"{path}:{line}")
        guesses[trace_id] += [
            Guess(row.get("agent"), span, row.get("error_type")) for span in span_ids or [0]
        ]
    if not any(any(guess) for ranked in guesses.values() for guess in ranked):
        raise InputError(f"{path}: no row has an `agent`, a `span_id` or an `error_type`")
    return guesses


def _span_ids(cell: str, place: str) -> list[int]:
    try:
        return [int(span_id, 16) for span_id in cell.replace(",", " ").replace(";", " ").split()]
    except ValueError:
        raise InputError(f"{place}: {cell[:40]!r} is not a list of span ids in hex") from None


class BlameScores:
    """Takes runs one at a time. Each is judged as if its spans had said that it failed."""

    def __init__(
        self, labels: Mapping[int, Label], predictions: Path | None = None, findings: Findings | None = None
    ) -> None:
        self._labels, self._findings = labels, findings
        self._theirs = read_predictions(predictions) if predictions else None
        if self._theirs is not None and self._theirs.keys().isdisjoint(labels):
            raise InputError(f"no row of {predictions} is about a labelled run: the trace ids differ")
        self._outcomes: dict[str, list[_Outcome]] = defaultdict(list)

    def add(self, run: RunReport, steps: Sequence[JudgedStep]) -> None:
        self.count(self.score(run, steps))

    def count(self, *runs: Scored) -> None:
        for judgement, outcomes in runs:
            if self._findings:
                self._findings.count(judgement)
            for name, outcome in outcomes.items():
                self._outcomes[name].append(outcome)

    def score(self, run: RunReport, steps: Sequence[JudgedStep]) -> Scored:
        """For `count`. It may run in a worker."""
        label, judgement, outcomes = of_run(self._labels, run, steps), None, dict[str, _Outcome]()
        if label is None or not _blames(label) or not steps:
            return judgement, outcomes
        guesses = {"steadyspan": [Guess.of(lead.suspect) for lead in suspects(run.verdict, run.candidates)]}
        if self._findings:  # A run that was not judged keeps the rules' suspects.
            judgement = self._findings.apply(copy(run), steps)
            guesses["judge"] = (
                [Guess.of(lead.suspect) for lead in judgement.suspects]
                if judgement
                else guesses["steadyspan"]
            )
        if self._theirs is not None:
            guesses["predictions"] = of_run(self._theirs, run, steps) or []
        places = {step.record.span_id: place for place, step in enumerate(steps)}
        right = _span_ids(label.columns.get("span_ids", ""), f"the label of trace {run.trace_id:032x}")
        length = next((name for most, name in _LENGTHS.items() if run.verdict.turns <= most), _LONGEST)
        for name, ranked in (guesses | _baselines(steps)).items():
            first = ranked[0] if ranked else Guess()
            place = places.get(first.span_id)
            agent, blamed = (
                first.agent or (None if place is None else steps[place].agent),
                label.columns.get("agent"),
            )
            near = place is not None and any(
                abs(places[span] - place) <= 1 for span in right if span in places
            )
            hits: dict[str, bool | None] = {"who": folded(blamed) == folded(agent or "") if blamed else None}
            if right:
                top = any(guess.span_id in right for guess in ranked[:3])
                hits |= {"step": first.span_id in right, "within_one": near, "top_three": top}
            error_types = map(error_type_named, (label.columns.get("error_type"), first.error_type))
            outcomes[name] = _Outcome(length, hits, *error_types)
        return judgement, outcomes

    def to_dict(self) -> dict[str, dict[str, dict[str, Any]]]:
        """The measures by attributor and then by length. One that no label allows is None."""
        return {
            name: {
                length: _measures(group)
                for length in ("all", *_LENGTHS.values(), _LONGEST)
                if (group := [outcome for outcome in outcomes if length in ("all", outcome.length)])
            }
            for name, outcomes in self._outcomes.items()
        }

    def show(self, console: Console) -> None:
        """Print the measures. Baselines get their totals alone."""
        shown = table("Attributor", "Length", "Runs>", *(f"{title}>" for title in _MEASURES.values()))
        for name, lengths in self.to_dict().items():
            for length, measures in lengths.items():
                if length == "all" or not name.startswith("baseline"):
                    cells = ("-" if measures[key] is None else f"{measures[key]:.1%}" for key in _MEASURES)
                    shown.add_row(name if length == "all" else "", length, f"{measures['runs']:,}", *cells)
        console.print(
            shown if self._outcomes else "No run in the files has a label that says what was at fault."
        )


def error_type_named(name: str | None) -> str | None:
    """A type's full name, if it was given without its group."""
    name = name and folded(name).replace(" ", "_").replace("-", "_")
    return next((known for known in ERROR_TYPES if known.endswith(f".{name}")), name)


def _baselines(steps: Sequence[JudgedStep]) -> dict[str, list[Guess]]:
    def guesses(chosen: Sequence[JudgedStep]) -> list[Guess]:
        return [Guess(step.agent, step.record.span_id) for step in chosen[:3]]

    turns = Counter(step.agent for step in steps if not step.step.tool)
    busiest = max(turns, key=turns.__getitem__, default=None)
    errors = [step for step in steps if step.step.error]
    return {
        "baseline: second step": guesses(steps[1:] or steps),
        "baseline: last step": guesses(steps[::-1]),
        "baseline: first error": guesses(errors or steps[::-1]),
        "baseline: busiest agent": guesses([step for step in steps if step.agent == busiest]),
    }


def _measures(outcomes: list[_Outcome]) -> dict[str, Any]:
    measures: dict[str, Any] = {"runs": len(outcomes)}
    for key in _MEASURES:
        known = [hit for outcome in outcomes if (hit := outcome.hits.get(key)) is not None]
        measures[key] = fmean(known) if known else None
    pairs = [(outcome.error_type, outcome.guessed_type) for outcome in outcomes if outcome.error_type]
    if any(guessed for _, guessed in pairs):
        labelled, guessed = Counter(pair[0] for pair in pairs), Counter(pair[1] for pair in pairs)
        agreed = Counter(truth for truth, guess in pairs if truth == guess)
        measures["type_macro_f1"] = fmean(
            2 * agreed[name] / (labelled[name] + guessed[name]) for name in labelled
        )
    return measures
