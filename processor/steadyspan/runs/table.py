"""The runs in flight: each begins with its first step, and is reported once, when it ends or expires."""

import time
from collections import deque
from collections.abc import Callable
from threading import RLock
from typing import Final

from steadyspan.kernels.stability import rule_book
from steadyspan.runs.run import MAX_NAMES, NEW_JOB_NS, Invocation, Run
from steadyspan.runs.totals import PARTIAL, suspect_of, verdict_of
from steadyspan.runs.tree import Node
from steadyspan.settings import Settings
from steadyspan.verdict import STATES, RunReport

_SWEEPS: Final = 4  # In one idle period.


class Ledger:
    """Any number of threads may call it. No run's lock is taken while `_creation` is held.

    Runs past `max_runs` are evicted, oldest first. Idle ones expire when another begins, or on `sweep`.
    """

    def __init__(
        self,
        settings: Settings,
        on_run: Callable[[RunReport], None] | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.settings = settings
        self.evictions = 0  # Runs that were dropped without a root that ended after them.
        self.runs: dict[Run, None] = {}
        self._on_run = on_run
        self._clock = clock
        self._next_sweep = clock() + settings.idle_seconds / _SWEEPS
        self._resting: deque[tuple[float, Run, int]] = deque()  # With a deadline, and its last step's time.
        self._creation = RLock()
        self._rules = rule_book(settings)

    def _run(self, root: Node) -> Run:
        if (run := root.run) is not None and run.open:
            return run
        self.sweep()
        with self._creation:
            if root.run is None or not root.run.open:
                root.run, root.busy = Run(root, self._rules, self.settings.token_budget), True
                self.runs[root.run] = None
            run = root.run
            oldest = next(iter(self.runs)) if len(self.runs) > self.settings.max_runs else None
        if oldest is not None:
            self._evict(oldest)
        return run

    def _close(self, invocation: Invocation) -> None:
        run, worst = invocation.run, invocation.worst
        run.close(invocation)
        state, pattern = (STATES[worst.state], worst.pattern) if worst else ("stable", "healthy")
        key = (invocation.agent, state, pattern)
        if key not in run.agents and len(run.agents) >= MAX_NAMES:
            key = (None, state, pattern)
        run.agents[key] = run.agents.get(key, 0) + 1

    def _rest(self, run: Run) -> None:
        """Background work has no root to end it. If no other agent soon takes it up, it is done."""
        self._resting.append((self._clock() + NEW_JOB_NS / 1e9, run, run.end_ns))

    def _finish(self, run: Run, end_ns: int | None, failed: bool) -> RunReport | None:
        """Report a run, once. `end_ns` is None if its root has not ended."""
        with run.lock:
            if not run.open:
                return None
            for invocation in list(run.invocations):
                self._close(invocation)
            run.open = False
            partial = run.partial or end_ns is None
            suspect = suspect_of(run, run.tally, None, run.speaker) if failed else None
            report = run.report = RunReport(
                trace_id=run.root.trace_id,
                root_id=None if end_ns is None else run.root.span_id,
                service=run.root.service,
                agent=run.first_agent,
                start_ns=run.root.start_ns,
                end_ns=run.end_ns if end_ns is None else end_ns,
                failed=failed,
                verdict=verdict_of(run.tally, run.tally.saw | partial * PARTIAL, suspect),
                usage=run.tally.usage,
                agents=run.agents,
                trail=run.trail,
            )
            run.release()
        with self._creation:
            self.runs.pop(run, None)
        if self._on_run is not None:
            self._on_run(report)
        return report

    def _evict(self, run: Run) -> None:
        self.evictions += self._finish(run, None, False) is not None

    def sweep(self) -> None:
        """Report and drop the runs that have been idle for too long. Cheap unless a sweep is due."""
        now, idle = self._clock(), []
        period = self.settings.idle_seconds / _SWEEPS
        with self._creation:
            while self._resting and self._resting[0][0] <= now:
                _, run, end_ns = self._resting.popleft()
                idle += [run] if run.end_ns == end_ns else []
            if now >= self._next_sweep:
                periods = 1 + int((now - self._next_sweep) // period)
                self._next_sweep += periods * period
                for run in list(self.runs):
                    # Of a step since the last sweep, only its span tells the time, if that clock is ours.
                    ago = time.time() - run.end_ns / 1e9
                    since_step = int(ago // period) + 1 if 0 <= ago <= periods * period + 1 else 1
                    run.sweeps_idle += periods if run.sweeps_idle else since_step
                    idle += [run] if run.sweeps_idle > _SWEEPS else []
        for run in idle:
            self._evict(run)

    def flush(self) -> None:
        """Report and drop every run in flight."""
        for run in list(self.runs):
            self._finish(run, None, False)

    def after_fork(self) -> None:
        """Drop the locks of the parent's threads. Its runs go on here if their spans do, but never expire."""
        self._creation = RLock()
        for run in self.runs:
            run.lock = RLock()
        self.runs, self._resting = {}, deque()
