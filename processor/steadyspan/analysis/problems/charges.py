"""Finds the problems of one run. Each model call is charged to the first kind that claims it.

The order is `stuck`, `error`, `cache_miss`, `large_result` and `turn_cap`. After a `missing_dependency` or
`permission` error the agent must find a way round, so its next model call is charged too.

A test is often meant to fail, so a `check_failed` error is free the first time in each run. A call can time
out after doing its work, so a `timeout` is free if a full result came back and the agent did not soon retry.

Cache misses and large results are claimed only while an agent's input keeps growing, on one model, as fast as
its results would make it. Otherwise the agent is taken to drop old results. A result's size is its share, by
words, of that growth. A miss needs some call of the agent to report cached tokens.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Final, TypeAlias

from msgspec import Struct

from steadyspan.analysis.problems.problem import Form, Key
from steadyspan.analysis.turns import NO_CALL, Call, Turn, alarm_of, turns
from steadyspan.dialects.step import COMPACTED, FAILED, GENERIC_ERROR, MODEL, PENDING, Step
from steadyspan.kernels.digests import word_count
from steadyspan.metrics.prices import Prices
from steadyspan.runs.replay import JudgedStep
from steadyspan.runs.report import RunReport, Usage
from steadyspan.verdict import STATES, Suspect, Verdict

LARGE_RESULT_TOKENS: Final = 2500
MISSED_TOKENS: Final = 2048  # Caches work in blocks, so they always miss a little.
OBSTACLES: Final = ("missing_dependency", "permission")  # No retry helps: the agent must find a way round.

_TOKENS_A_WORD: Final = 20  # More than this, and a result's text cannot be what made the context grow.
_FULL_RESULT_WORDS: Final = 200  # Far more than an error's message.
_RETRY_TURNS: Final = 3
_UNNAMED: Final = "a tool"

_Same: TypeAlias = tuple[str | None, bytes | None]  # A call's tool and arguments.


class Charge(Struct, eq=False):
    """One problem in one run."""

    first: JudgedStep  # The spans at which it shows.
    last: JudgedStep
    calls: int = 0
    tokens: int = 0
    usd: float | None = None
    unpriced_tokens: int = 0
    is_past: bool = False  # The agent got past it.
    is_retried: bool = False  # The very call that failed was made again,
    has_retry_worked: bool = False  # and that worked.
    is_stuck: bool = False  # The run is unstable because of this error.
    form: Form = "plain"
    suggestion: str | None = None  # From the verdict.

    def add(self, tokens: int, usd: float | None) -> None:
        self.tokens += tokens
        if usd is None:
            self.unpriced_tokens += tokens
        else:
            self.usd = (self.usd or 0.0) + usd


class _Failure(Struct, gc=False):
    tool: str | None  # None for the model call itself.
    cause: str
    fingerprint: int
    form: Form
    shown_by: JudgedStep
    call: Call | None = None


class _Result(Struct):
    key: Key
    tokens: int
    shown_by: JudgedStep


def charges(
    report: RunReport, steps: Sequence[JudgedStep], prices: Prices, *, is_solved: bool = False
) -> dict[Key, Charge]:
    """The `turn_cap` among them holds the rest of the run's tokens, unless a label says that it was solved.

    Only other runs show if it is a cap.
    """
    if not steps:
        return {}
    verdict, run = report.verdict, _Run(_paying_turns(steps, report.verdict), prices)
    cost, wasted = prices.of_run(report) or (None, None)
    if verdict.state == "unstable":
        run.charge_waste(verdict, steps, wasted)
    run.charge_errors()
    run.charge_context()
    for key, charge in run.found.items() if verdict.state == "unstable" else ():
        charge.is_stuck = key.fingerprint == verdict.fingerprint
    if "partial" not in verdict.signals:
        found, rest = run.found.values(), Charge(steps[-1], steps[-1])
        tokens = verdict.input_tokens + verdict.output_tokens - sum(one.tokens for one in found)
        if not is_solved:
            rest.add(tokens, cost and max(0.0, cost - sum(one.usd or 0.0 for one in found)))
        model = next(filter(None, (span.step.model for span in steps)), "")
        key = Key("turn_cap", service=report.service, agent=report.agent, model=model, turns=verdict.turns)
        run.found[key] = rest
    return run.found


def _paying_turns(steps: Sequence[JudgedStep], verdict: Verdict) -> list[Turn]:
    """A call that another agent ran goes to the model call before it."""
    first, *others = turns(steps, verdict)
    found = [first]
    # The first input may show calls that were asked for before the run's first span.
    shown = first.step.inferred_calls
    traced = {span.step.tool for span in steps if span.step.outcome} if shown else ()
    if earlier := [Call(one, 0, first.span) for one in shown if one.tool not in traced]:
        found.insert(0, Turn(first.agent, first.turn, first.span, first.began_ns, NO_CALL, calls=earlier))
    for turn in others:
        if turn.model:
            found.append(turn)
        else:
            payer = found[-1]
            payer.calls += turn.calls
            payer.state = max(payer.state, turn.state, key=STATES.index)
    return found


class _Run:
    def __init__(self, paying: list[Turn], prices: Prices) -> None:
        self.found: dict[Key, Charge] = {}
        self._turns, self._prices = paying, prices
        self._charged: set[Turn] = set()

    def charge_waste(self, verdict: Verdict, steps: Sequence[JudgedStep], usd: float | None) -> None:
        """An unstable run's wasted tokens, which lie between its onset and its last flagged step."""
        alarm = alarm_of(steps, verdict) or steps[-1]
        suspect = verdict.suspect or Suspect()
        # The suspect of a failed run may be an earlier step, of a tool that the verdict does not speak of.
        is_named = suspect.tool and suspect.tool in f"{verdict.evidence} {verdict.suggestion}"
        tool = suspect.tool if is_named else alarm.step.tool
        # Each task has its own failing tests, and the advice is the same for all.
        fingerprint = None if verdict.cause == "check_failed" else verdict.fingerprint
        charge = self._count(Key("stuck", verdict.pattern, tool, verdict.cause, fingerprint), alarm)
        charge.add(verdict.wasted_tokens, usd)
        charge.is_past, charge.suggestion = verdict.recovered, verdict.suggestion

        places = list(enumerate(self._turns))
        flagged = [at for at, turn in places if turn.state != "stable"] or [len(places) - 1]
        onset = next((at for at, turn in places if _shows(turn, suspect.span_id)), flagged[0])
        left = verdict.wasted_tokens
        for at in range(flagged[-1], -1, -1):
            if left <= 0 and at < onset:
                break
            self._charged.add(self._turns[at])
            left -= self._turns[at].tokens

    def charge_errors(self) -> None:
        """A failed call's share of the model call that made it and, for an obstacle, of the next one."""
        unsolved: dict[str | None, list[Charge]] = {}  # By tool.
        failed: dict[_Same, dict[Key, Charge]] = {}
        obstacles: list[tuple[Turn, Charge]] = []
        after = {turn.previous: turn for turn in self._turns}
        for at, turn in enumerate(self._turns):
            for call in turn.calls if failed else ():
                if retried := failed.get(_same(call)):
                    for charge in retried.values():
                        charge.is_retried = True
                        charge.has_retry_worked |= _has_worked(call)
            failures, blamed = _failures(turn, after.get(turn)), []
            for failure in failures:
                tool, cause, made = failure.tool, failure.cause, failure.call
                key = Key("error", None, tool, cause, f"{failure.fingerprint:016x}")
                charge = self._count(key, failure.shown_by)
                charge.is_past, charge.form = False, failure.form
                unsolved.setdefault(tool, []).append(charge)
                if made and made.step.arguments:
                    failed.setdefault(_same(made), {})[key] = charge
                # A test or a script that fails once has told the agent something, as it was meant to.
                is_expected = cause == "check_failed" and charge.calls == 1
                if not (is_expected or (made and self._has_served(made, at))):
                    blamed.append(charge)
                if cause in OBSTACLES and tool:
                    obstacles.append((turn, charge))
            if blamed:
                self._share(turn, blamed, max(len(failures), len(turn.calls)))
            if unsolved:
                _note_solved(unsolved, turn, failures)
        for turn, charge in obstacles:
            if turn in after:
                self._share(after[turn], [charge], 1)

    def charge_context(self) -> None:
        """Input that the cache should have held, or else the large results that a call reads once more."""
        cached = {
            (turn.agent, turn.step.model)
            for turn in self._turns
            if turn.step.cache_read_tokens or turn.step.cache_write_tokens
        }
        held: dict[Turn, tuple[dict[Charge, int], list[_Result]]] = {}  # In its input: old results, and new.
        grown = {turn: _grown_from(turn) for turn in self._turns if turn.previous}
        trimming = _trimming_agents(grown)
        for turn, before in grown.items():
            if before is None:
                continue
            step, context = turn.step, before.step.input_tokens
            missed = context - step.cache_read_tokens
            if cached and (turn.agent, step.model) in cached and missed > max(MISSED_TOKENS, context / 10):
                self._charge_miss(turn, missed)
            carried, new = held.pop(before) if before in held else ({}, [])
            for result in new:
                charge = self._count(result.key, result.shown_by)
                carried[charge] = carried.get(charge, 0) + result.tokens
            if carried and turn not in self._charged:
                self._charge_carried(step, carried)
            if turn.agent not in trimming and ((new := _large_results(before, turn)) or carried):
                held[turn] = carried, new

    def _has_served(self, call: Call, at: int) -> bool:
        """A call can time out after it has done its work, as a click does on a page that loads slowly."""
        if call.step.cause != "timeout" or (_words(call) or 0) <= _FULL_RESULT_WORDS:
            return False
        soon = self._turns[at + 1 : at + 1 + _RETRY_TURNS]
        return all(_same(other) != _same(call) for turn in soon for other in turn.calls)

    def _charge_miss(self, turn: Turn, missed: int) -> None:
        step = turn.step
        charge = self._count(Key("cache_miss", model=step.model), turn.span)
        if turn not in self._charged:
            read, written = step.cache_read_tokens + missed, max(0, step.cache_write_tokens - missed)
            charge.add(missed, self._saving(step, step.input_tokens, read, written))
            self._charged.add(turn)

    def _charge_carried(self, step: Step, carried: dict[Charge, int]) -> None:
        total = sum(carried.values())
        read = max(0, step.cache_read_tokens - total)
        usd = self._saving(step, step.input_tokens - total, read, step.cache_write_tokens)
        for charge, tokens in carried.items():
            charge.add(tokens, usd and usd * tokens / total)

    def _share(self, turn: Turn, blamed: list[Charge], parts: int) -> None:
        """Give each one part of a model call, unless that has been charged."""
        if turn.tokens and turn not in self._charged:
            cost = self._cost(turn.step)
            for charge in blamed:
                charge.add(turn.tokens // parts, cost and cost / parts)
        self._charged.add(turn)

    def _count(self, key: Key, span: JudgedStep) -> Charge:
        charge = self.found.get(key) or self.found.setdefault(key, Charge(span, span))
        charge.calls += 1
        charge.last = span
        return charge

    def _cost(self, step: Step) -> float | None:
        return self._prices.of(step.model, Usage.of(step), step.provider)

    def _saving(self, step: Step, input_tokens: int, read: int, written: int) -> float | None:
        """What a model call would have saved with this input, and these cache reads and writes."""
        if not (cost := self._cost(step)):
            return cost
        usage = Usage(1, input_tokens, step.output_tokens, read, written)
        return max(0.0, cost - (self._prices.of(step.model, usage, step.provider) or 0.0))


def _shows(turn: Turn, span_id: str | None) -> bool:
    calls = filter(None, (turn.model, *turn.calls))
    return any(span_id in (f"{call.span_id:016x}", f"{call.shown_by.record.span_id:016x}") for call in calls)


def _place(call: Call, turn: Turn) -> JudgedStep:
    """A span of the call's own turn, unless only another trace holds its result."""
    shown, asker = call.shown_by, turn.model.shown_by if turn.model else turn.span
    return asker if shown.step.kind == MODEL and shown.trace_id == asker.trace_id else shown


def _same(call: Call) -> _Same:
    return call.step.tool, call.step.arguments


def _has_worked(call: Call) -> bool:
    return call.step.outcome not in (FAILED, PENDING)


def _words(call: Call) -> int | None:
    """Of its result, if that was recorded."""
    result = call.step.result or call.step.error
    return word_count(result) if result else None


def _grown_from(turn: Turn) -> Turn | None:
    """The previous turn, if the token counts show that the context has only grown since then."""
    before, step = turn.previous, turn.step
    if not (before and before.step.input_tokens) or step.flags & COMPACTED:
        return None
    # A word is about a token or more. If the results did not fit in the growth, something made room.
    words = 0
    for call in before.calls:
        words += _words(call) or 0
    has_grown = step.input_tokens - before.step.input_tokens >= words / 2
    return before if has_grown and step.model == before.step.model else None


def _trimming_agents(grown: Mapping[Turn, Turn | None]) -> set[str | None]:
    """Those that keep making room, as when each page replaces the last. Their contexts grow by chance."""
    if len(trims := [turn.agent for turn, before in grown.items() if before is None]) < 2:
        return set()
    every = Counter([turn.agent for turn in grown])
    return {agent for agent, count in Counter(trims).items() if count > max(1, every[agent] / 4)}


def _failures(turn: Turn, answer: Turn | None) -> list[_Failure]:
    """The model call's, or the error with which its reply was refused, and its tool calls'."""
    step, found = turn.step, []
    if step.cause:
        found.append(_Failure(None, step.cause, step.fingerprint, _form(step), turn.span))
    elif not turn.calls and answer and answer.step.complaint:
        found.append(_Failure(None, *answer.step.complaint, "refusal", answer.span))
    for call in turn.calls:
        if (step := call.step).cause:
            tool = step.tool or _UNNAMED
            found.append(_Failure(tool, step.cause, step.fingerprint, _form(step), _place(call, turn), call))
    return found


def _note_solved(unsolved: dict[str | None, list[Charge]], turn: Turn, failures: list[_Failure]) -> None:
    """The agent is past the errors of each tool, and of the model, that only worked in this turn."""
    worked: set[str | None] = {None}
    for call in turn.calls:
        if _has_worked(call):
            worked.add(call.step.tool or _UNNAMED)
    for failure in failures:
        worked.discard(failure.tool)
    for tool in worked:
        for charge in unsolved.pop(tool, ()):
            charge.is_past = True


def _form(step: Step) -> Form:
    return "vague" if step.flags & GENERIC_ERROR else "plain"


def _large_results(asker: Turn, reader: Turn) -> list[_Result]:
    """A turn's results share what the context grew by, beyond the reply, by their numbers of words."""
    growth = reader.step.input_tokens - asker.tokens
    if growth <= LARGE_RESULT_TOKENS or reader.step.user_input:
        return []
    words = [_words(call) for call in asker.calls]
    weights = [1 if None in words else count or 0 for count in words]
    total = sum(weights)
    if None not in words and growth > _TOKENS_A_WORD * total:
        return []
    return [
        _Result(Key("large_result", tool=call.step.tool or _UNNAMED), tokens, _place(call, asker))
        for call, weight in zip(asker.calls, weights, strict=True)
        if (tokens := growth * weight // total) > LARGE_RESULT_TOKENS
    ]
