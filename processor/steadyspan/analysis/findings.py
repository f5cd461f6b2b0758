"""What `steadyspan judge` concluded, and how the other commands take it up."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Final, Literal

import msgspec
from msgspec import Struct, structs

from steadyspan.analysis.figures import plural
from steadyspan.inputs.files import InputError, Inputs, encoding_of, unpack
from steadyspan.runs.replay import JudgedStep, Replay
from steadyspan.runs.report import RunReport
from steadyspan.verdict import Suspect

_GROUPS: Final = {"error_types": "Error type", "agents": "Agent", "tools": "Tool"}
_ROWS: Final = 10


class Lead(Struct, frozen=True):
    suspect: Suspect
    reason: str | None = None


class Judgement(Struct, frozen=True):
    """Of one run. If `source` is the rules, `problem` says why no answer of the model counts."""

    id: str
    trace_id: str
    failed: bool  # As its spans or its label say or, if it looked healthy, as the model holds.
    source: Literal["rules", "model"]
    suspects: list[Lead]  # The likeliest first.
    problem: str | None = None

    @property
    def suspect(self) -> Suspect | None:
        """The model's first."""
        return self.suspects[0].suspect if self.source == "model" and self.suspects else None

    def without_content(self) -> "Judgement":
        """A model's reasons may quote the run."""
        leads = [Lead(lead.suspect) if lead.suspect.source == "model" else lead for lead in self.suspects]
        return structs.replace(self, suspects=leads)


class JudgeOutput(Struct):
    """The JSON that `steadyspan judge` writes."""

    model: str | None
    input_tokens: int
    output_tokens: int
    runs: list[Judgement]


def run_id(run: RunReport, steps: Sequence[JudgedStep]) -> str:
    """It changes if the run gains or loses a span, as an answer's numbers might then mean other steps."""
    first = steps[0].record.span_id if steps else 0
    return f"{run.trace_id:032x}-{first:016x}-{len(steps)}"


class Findings:
    """Judgements by run. It counts those that have been applied, by their first suspect."""

    def __init__(self, judgements: Sequence[Judgement] = ()) -> None:
        self._by_id = {judgement.id: judgement for judgement in judgements}
        self._applied: dict[str, Judgement] = {}

    def __bool__(self) -> bool:
        return bool(self._by_id)

    @classmethod
    def read(cls, path: Path | None, content: bool = False) -> "Findings":
        if path is None:
            return cls()
        data = path.read_bytes()
        try:
            data = unpack(data, encoding) if (encoding := encoding_of(data)) else data
            runs = msgspec.convert(json.loads(data), JudgeOutput).runs
            msgspec.json.encode(runs)  # Refuses text that could not be written out.
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path} is not the output of `steadyspan judge --format json`: {error}"
            ) from None
        return cls(runs if content else [judgement.without_content() for judgement in runs])

    def apply(self, run: RunReport, steps: Sequence[JudgedStep]) -> Judgement | None:
        """The run's judgement. A stable run takes the model's suspect. Another's advice is about its own."""
        if judgement := self._by_id.get(run_id(run, steps)) if self else None:
            self.count(judgement)
            if judgement.suspect and run.verdict.state == "stable":
                run.verdict = structs.replace(run.verdict, suspect=judgement.suspect)
        return judgement

    def count(self, *applied: Judgement | None) -> None:
        """Note judgements that have been applied, perhaps in a worker."""
        for judgement in filter(None, applied):
            self._applied[judgement.id] = judgement

    def annotate(self, judged: Replay) -> list[Judgement | None]:
        """Put the model's suspect into the attributes of each run's root. Gives each run's judgement."""
        judgements = [self.apply(run, steps) for run, steps in judged.runs]
        for (run, _), judgement in zip(judged.runs, judgements, strict=True):
            if judgement and judgement.suspect and run.root_id is not None:
                by_span = judged.attributes[run.trace_id]
                others = {
                    k: v for k, v in by_span[run.root_id].items() if not k.startswith("steadyspan.suspect.")
                }
                by_span[run.root_id] = others | judgement.suspect.to_attributes()
        return judgements

    def check_applied(self, inputs: Inputs) -> None:
        if self and not self._applied:
            raise InputError(f"no finding is about a run in {inputs}: give the files that were judged")

    def to_dict(self) -> dict[str, Any]:
        """How many of the model's first suspects have each error type, agent and tool, commonest first."""
        judged = [judgement for judgement in self._applied.values() if judgement.source == "model"]
        suspects = [judgement.suspect for judgement in judged if judgement.suspect]
        names = {
            group: [getattr(suspect, group.removesuffix("s")) for suspect in suspects] for group in _GROUPS
        }
        counts = {group: dict(Counter(filter(None, named)).most_common()) for group, named in names.items()}
        return {"runs": len(judged), "runs_with_suspect": len(suspects), **counts}

    def headline(self) -> str:
        totals = self.to_dict()
        runs, faulty = plural(totals["runs"], "run"), totals["runs_with_suspect"]
        return f"A model judged {runs}, and named a decisive step in {faulty:,}"

    def tables(self) -> Iterator[tuple[str, list[tuple[str, int, str]]]]:
        """For each kind of group, its title and its largest groups: a name, its runs and one's trace id."""
        totals, named = self.to_dict(), [one for one in self._applied.values() if one.suspect]
        for group, title in _GROUPS.items():
            examples = {getattr(one.suspect, group.removesuffix("s")): one.trace_id for one in named}
            if counts := list(totals[group].items())[:_ROWS]:
                yield title, [(name, count, examples[name]) for name, count in counts]
