"""The run table: the runs that are held, within limits on their number, bytes and idle time."""

import math
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from copy import copy
from typing import Final, TypeAlias

from msgspec import structs

from steadyspan.attribution.candidates import Candidates
from steadyspan.kernels.stability import Meter, Team, rule_book
from steadyspan.runs.calls import Calls
from steadyspan.runs.report import RunReport, Update
from steadyspan.runs.run import Run
from steadyspan.runs.sequence import NEW_JOB_NS
from steadyspan.settings import Settings
from steadyspan.verdict import Suspect

CONVERSATION_SECONDS: Final = 600  # A later trace can continue a run for this long.
_RUN_BYTES: Final = 2120  # Its Python objects and its root's, as measured.
_EXPIRIES_AT_ONCE: Final = 4  # As each run begins. More than one, so that a backlog clears.


class TracedRun(Run):
    """A run that is rebuilt from spans, and where it lies among them."""

    __slots__ = (
        "conversation", "is_ended", "reported", "request", "root_id", "service", "start_ns", "trace_id",
    )  # fmt: skip

    trace_id: int
    root_id: int
    service: str | None
    start_ns: int
    conversation: str | None
    request: int  # `Step.request` of its traces' first steps, or 0 if none had one.
    is_ended: bool  # Its root has ended.
    reported: RunReport | None  # Its last report, which the next one replaces.


_Queue: TypeAlias = OrderedDict[TracedRun, float]  # With the time of each one's last step, oldest first.


class RunTable:
    """Reports each run to `updates` when its root ends, or when it is idle or evicted. For one thread.

    An evicted run keeps its totals for as long as its root span lives, and goes on as `partial` if it wakes.
    Without `is_limited`, the caller bounds the runs in flight. `reports_candidates` is for `RunReport`.
    """

    def __init__(
        self,
        settings: Settings,
        clock: Callable[[], float] = time.monotonic,
        *,
        is_limited: bool = True,
        reports_candidates: bool = False,
    ) -> None:
        self.settings = settings
        self.meter = Meter()
        self.updates: deque[Update] = deque()
        self.evictions = 0
        self.active: _Queue = OrderedDict()
        self.conversations: dict[str, TracedRun] = {}  # The last run of each, while it may be continued.
        self._background: _Queue = OrderedDict()  # No root will end these, and no agent is at work in them.
        self._ended: _Queue = OrderedDict()  # The runs in `conversations`.
        self._reports_candidates = reports_candidates
        self._rules, self._clock = rule_book(settings), clock
        self._patience: list[tuple[_Queue, float]] = [(self._ended, CONVERSATION_SECONDS)]
        if is_limited:
            idle_seconds = settings.idle_seconds
            self._patience += (
                (self.active, idle_seconds),
                (self._background, min(NEW_JOB_NS / 1e9, idle_seconds)),
            )
        self._max_runs = settings.max_runs if is_limited else math.inf
        self._max_bytes = settings.max_memory_mib << 20 if is_limited else math.inf

    def __len__(self) -> int:
        """The runs in flight."""
        return len(self.active) + len(self._background)

    def new_run(self, start_ns: int, conversation: str | None, needs_suspects: bool) -> TracedRun:
        self.expire(_EXPIRIES_AT_ONCE)
        team = Team(self.settings, self.meter)
        run = TracedRun(self._rules, team, Candidates() if needs_suspects else None)
        run.start_ns = run.end_ns = start_ns
        run.conversation, run.request, run.reported = conversation, 0, None
        return run

    def touch(self, run: TracedRun) -> None:
        """Note that a run is at work, and make room for it."""
        active = self.active
        if run not in active:
            if not self._unlist(run):
                run.hold(_RUN_BYTES)
            if len(self) >= self._max_runs:
                self._evict(next(iter(self._background or active)))
        active[run] = self._clock()
        active.move_to_end(run)
        while self.meter.bytes > self._max_bytes:
            if (oldest := next(iter(self._ended or self._background or active))) is run:
                break
            self._evict(oldest)

    def wait_for_more(self, run: TracedRun) -> None:
        """Background work has no root to end it. If no other agent soon takes it up, it is done."""
        self._unlist(run)
        self._background[run] = self._clock()

    def end(self, run: TracedRun, end_ns: int, failed: bool, is_bare: bool) -> RunReport:
        """Report a run whose root has ended. `is_bare`: the root is itself a model or tool call."""
        run.close_all()
        suspect = (run.suspect(run.totals, None, run.current) or Suspect()) if failed else None
        return self._end(run, end_ns, suspect, is_bare)

    def end_again(self, run: TracedRun, last: RunReport) -> None:
        """Report a run that has taken a span since `last`. Its suspect stays: the other turns may be gone."""
        run.close_all()
        self._end(run, last.end_ns, last.verdict.suspect if last.failed else None, is_bare=False)

    def _end(self, run: TracedRun, end_ns: int, suspect: Suspect | None, is_bare: bool) -> RunReport:
        run.is_ended, run.end_ns = True, max(end_ns, run.end_ns)
        has_gone_on = is_bare or run.reported is not None
        report = self._report(run, run.root_id, suspect, run.candidates)
        if run.conversation is None:
            self.drop(run)
            return report
        # Metrics cannot take a count back, so they wait if a later trace is likely to change the verdict.
        is_settled = report.verdict.state == "unstable" or not (has_gone_on or run.has_failed_step)
        report.wait_seconds = 0 if is_settled else CONVERSATION_SECONDS if has_gone_on else NEW_JOB_NS / 1e9
        self.keep_conversation(run)
        return report

    def keep_conversation(self, run: TracedRun) -> None:
        """Hold an ended run, in place of the last one of its conversation, for a later trace to continue."""
        assert run.conversation
        self._unlist(run)
        if last := self.conversations.get(run.conversation):
            self.drop(last)
        self.conversations[run.conversation], self._ended[run] = run, self._clock()

    def drop(self, run: TracedRun) -> None:
        """Free a run without a report."""
        self._unlist(run)
        run.release()
        if run.reported and not self._reports_candidates:
            # The application may keep its root span for ever. Only what has not been reported needs names.
            run.usage, run.agents, run.reported = {}, {}, structs.replace(run.reported, usage={}, agents={})
            run.calls, run.reported.calls = run.calls.without_counts(), Calls()

    def expire(self, at_most: float = math.inf) -> None:
        """Let go of runs that have been idle for too long."""
        now = self._clock()
        for queue, seconds in self._patience:
            while at_most > 0 and queue and queue[oldest := next(iter(queue))] + seconds <= now:
                self._evict(oldest)
                at_most -= 1

    def free_conversation(self) -> bool:
        """Let go of the ended run that has waited longest for a later trace, if there is one."""
        if run := next(iter(self._ended), None):
            self.drop(run)
        return run is not None

    def flush(self, *, conversations: bool = True) -> None:
        """Report and free every run in flight. Those that a later trace may continue go too, if asked."""
        evictions = self.evictions
        for run in [*self.active, *self._background, *(self._ended if conversations else ())]:
            self._evict(run)
        self.evictions = evictions

    def forget(self) -> None:
        """For a forked child: the parent reports its runs, unless their spans go on here."""
        for queue in self.active, self._background, self._ended, self.conversations, self.updates:
            queue.clear()
        self.meter = Meter()

    def _evict(self, run: TracedRun) -> None:
        if not run.is_ended:
            self.evictions += 1
            run.is_partial, candidates = True, run.candidates
            run.release()
            self._report(run, None, None, candidates)
        self.drop(run)

    def _unlist(self, run: TracedRun) -> bool:
        """Whether it was listed."""
        if self._ended.pop(run, None) is not None:
            self.conversations.pop(run.conversation or "", None)
            return True
        return self.active.pop(run, None) is not None or self._background.pop(run, None) is not None

    def _report(
        self, run: TracedRun, root_id: int | None, suspect: Suspect | None, candidates: Candidates | None
    ) -> RunReport:
        report = RunReport(
            trace_id=run.trace_id,
            root_id=root_id,
            service=run.service,
            agent=run.first_agent,
            start_ns=run.start_ns,
            end_ns=run.end_ns,
            failed=suspect is not None,
            verdict=run.verdict(suspect),
            usage={model: copy(usage) for model, usage in run.usage.items()},
            agents=run.agents.copy(),
            calls=run.calls.copy(),
            candidates=candidates if self._reports_candidates else None,
        )
        self.updates.append((report, (run.reported,) if run.reported else ()))
        run.reported = report
        return report
