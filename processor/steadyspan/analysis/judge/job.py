"""One job for the judge: which runs, what to ask about each, and what the replies come to."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final

from steadyspan.analysis import load
from steadyspan.analysis.findings import Judgement, JudgeOutput, Lead, run_id
from steadyspan.analysis.judge.answers import SUSPECTS, Answer, Reply, answer_of
from steadyspan.analysis.judge.cases import Case
from steadyspan.analysis.judge.prompt import SECOND_PASS, Prompt, Request
from steadyspan.analysis.judge.texts import with_texts
from steadyspan.analysis.labels import Label
from steadyspan.analysis.traces import trace_ids
from steadyspan.inputs.files import InputError, Inputs
from steadyspan.settings import Settings

LONG_RUN_STEPS: Final = 50


def choose(
    inputs: Inputs,
    settings: Settings,
    labels: Mapping[int, Label],
    named: Sequence[str] = (),
    everything: bool = False,
    answered: Collection[str] = (),
) -> list[Case]:
    """The runs whose trace id begins with a name, or else those that failed, got stuck or were answered."""
    cases, matches = [], {name: set[int]() for name in named}
    for run, steps in load.runs(inputs, settings, labels):
        ids = [f"{trace_id:032x}" for trace_id in trace_ids(run, steps)]
        names = [name for name in named if any(trace_id.startswith(name) for trace_id in ids)]
        for name in names:
            matches[name].add(run.trace_id)
        is_due = everything or run.failed or run.verdict.state == "unstable" or run_id(run, steps) in answered
        if steps and (names if named else is_due):
            cases.append(Case.of(run, steps))
    for name, found in matches.items():
        if len(found) > 1:
            raise InputError(f"more than one trace id begins with {name}: give more of it")
        if not found:
            raise InputError(f"{inputs} holds no agent run with a trace id that begins with {name}")
    return cases


@dataclass
class Job:
    inputs: Inputs
    settings: Settings
    cases: list[Case]
    replies: dict[str, Reply] = field(default_factory=dict)  # By request id.

    def first_pass(self, prompt: Prompt) -> Iterator[Request]:
        """A run without content gives a model nothing to read, so it is not sent."""
        cases = [case for case in self.cases if case.has_content]
        for case, texts in with_texts(self.inputs, self.settings, cases):
            yield prompt.request(case, texts)

    def second_pass(self, prompt: Prompt) -> Iterator[Request]:
        """Each long run again, with most of the room given to the steps that the first answer named."""
        chosen = {
            case.id: [c.step for c in self._answer(case, case.id).choices] for case in self.long_cases()
        }
        cases = [case for case in self.cases if chosen.get(case.id)]
        for case, texts in with_texts(self.inputs, self.settings, cases):
            yield prompt.request(case, texts, chosen[case.id])

    def long_cases(self) -> list[Case]:
        return [case for case in self.cases if len(case.steps) > LONG_RUN_STEPS]

    def output(self, model: str | None, content: bool) -> JudgeOutput:
        runs = []
        for case in self.cases:
            second = self._answer(case, case.id + SECOND_PASS)
            judgement = _judgement(case, self._answer(case, case.id) if second.problem else second)
            runs.append(judgement if content else judgement.without_content())
        ids = (case.id + ending for case in self.cases for ending in ("", SECOND_PASS))
        replies = [self.replies[request_id] for request_id in ids if request_id in self.replies]
        return JudgeOutput(
            model or next((reply.model for reply in replies if reply.model), None),
            sum(reply.input_tokens for reply in replies),
            sum(reply.output_tokens for reply in replies),
            runs,
        )

    def _answer(self, case: Case, request_id: str) -> Answer:
        reply = self.replies.get(request_id, Reply(problem="there is no response"))
        return answer_of(reply, case) if case.has_content else Answer([], "the spans hold no content")


def _judgement(case: Case, answer: Answer) -> Judgement:
    leads = [Lead(case.steps[step - 1].suspect(kind), reason) for step, kind, reason in answer.choices]
    if leads or not case.looks_healthy:  # The rules fill the places that are left.
        taken = {choice.step for choice in answer.choices}
        leads += [Lead(s, evidence) for s, evidence, _ in case.leads if case.number_of(s) not in taken]
    return Judgement(
        case.id,
        f"{case.trace_id:032x}",
        case.failed or (case.looks_healthy and bool(answer.choices)),
        "rules" if answer.problem else "model",
        leads[:SUSPECTS],
        answer.problem,
    )
