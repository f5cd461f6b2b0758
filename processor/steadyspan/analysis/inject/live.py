"""The protocol through which a user's own agent continues a recorded run."""

import pkgutil
import sys
from collections.abc import Callable
from dataclasses import replace
from threading import Lock
from typing import TypeAlias

from steadyspan.analysis.inject.faults import Fault
from steadyspan.analysis.inject.transcript import Call, Transcript, Turn
from steadyspan.dialects.payload import parse
from steadyspan.inputs.files import InputError

MAX_LIVE_TURNS = 200


class Abandoned(BaseException):
    """Ends a trial. It is no `Exception`, so that a framework's retries do not swallow it."""


class Session:
    """One trial of `steadyspan inject --agent`. The agent asks it before each model and tool call.

    The agent is a function that takes a session, runs `session.task` from the start, and returns whether the
    outcome is right. `session.trace_id` names the recorded run. The agent makes a call only if the session
    gives None, and then records it. In a team, give each live `Turn` its `agent`, and in `heard` any message
    that is new to it. examples/inject_langgraph.py does all this as middleware.

    Live tools really run, with faulty arguments too, so use a sandbox. Served tools do not, so run them as
    well if later steps need their effects. A case is dropped if the agent raises an exception or calls a tool
    that no turn asked for. One trial each way does not rule out luck with an agent that samples.
    """

    def __init__(self, run: Transcript, index: int, fault: Fault | None) -> None:
        self.trace_id = f"{run.trace_id:032x}"
        """Of the recorded run, by which to look up its grader."""
        self.task = run.turns[0].heard
        """The recorded run's first user message."""
        self.turns: list[Turn] = []
        self.diverged = False
        self._script = run.turns[:index] + (fault.planted if fault else [run.turns[index]])
        self._index, self._broken = index, fault and fault.broken
        self._lock = Lock()

    def replayed_turn(self) -> Turn | None:
        """The reply to use instead of calling the model, or None once the run is live."""
        with self._lock:
            if len(self.turns) >= len(self._script):
                return None
            turn = self._script[len(self.turns)]
            return self._take(turn)

    def record_turn(self, turn: Turn) -> Turn:
        """Note a live reply with its calls, and return it. A run that goes on too long has failed."""
        with self._lock:
            if len(self.turns) >= len(self._script) + MAX_LIVE_TURNS:
                raise Abandoned
            like = self._script[-1]
            return self._take(replace(turn, agent=turn.agent or like.agent, model=turn.model or like.model))

    def replayed_call(self, tool: str, arguments: str) -> Call | None:
        """The outcome to use instead of calling the tool, or None if it is to be called."""
        with self._lock:
            at, place = self._pending(tool, arguments)
            if at < self._index:
                call = self._script[at].calls[place]
                return None if call.delegates else self._settle(at, place, call)
            if self._broken and self._broken.tool == tool:
                return self._settle(at, place, self._broken)
            return None

    def record_call(self, call: Call) -> Call:
        """Note the outcome of a live tool call, and return it."""
        with self._lock:
            return self._settle(*self._pending(call.tool, call.arguments), call)

    def _take(self, turn: Turn) -> Turn:
        calls = tuple(replace(call, result=None, failed=False) for call in turn.calls)
        self.turns.append(replace(turn, calls=calls))
        return self.turns[-1]

    def _pending(self, tool: str, arguments: str) -> tuple[int, int]:
        """The turn and the place of the latest such call that is still to be made."""
        asked = parse(arguments) or arguments
        for at in reversed(range(len(self.turns))):
            waiting = [
                (asked != (parse(call.arguments) or call.arguments), place)
                for place, call in enumerate(self.turns[at].calls)
                if call.tool == tool and call.result is None
            ]
            if waiting:  # A framework may add defaults, so the arguments only choose among calls.
                return at, min(waiting)[1]
        self.diverged = True
        raise Abandoned

    def _settle(self, at: int, place: int, outcome: Call) -> Call:
        calls = list(self.turns[at].calls)
        nested = at < len(self.turns) - 1
        calls[place] = replace(
            calls[place], result=outcome.result or "", failed=outcome.failed, delegates=nested
        )
        self.turns[at] = replace(self.turns[at], calls=tuple(calls))
        return calls[place]


Agent: TypeAlias = Callable[[Session], bool]
"""Runs the session's task from its start, and says whether the outcome is right."""


def load_agent(name: str) -> Agent:
    """The function that `module:function` names. The module may be in the working directory."""
    sys.path.insert(0, "")
    try:
        agent: Agent = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot load the agent {name}: {error}") from None
    if not callable(agent):
        raise InputError(f"the agent {name} is not a function: write it as module:function")
    return agent


def verified(agent: Agent, run: Transcript, index: int, fault: Fault) -> list[Turn] | None:
    """The turns of the run with the fault, if it fails with it and succeeds without it."""
    faulty = Session(run, index, fault)
    if _succeeds(agent, faulty) or faulty.diverged or len(faulty.turns) <= index:
        return None
    return faulty.turns if _succeeds(agent, Session(run, index, None)) else None


def _succeeds(agent: Agent, session: Session) -> bool:
    try:
        succeeded = agent(session)
    except Abandoned:
        return False
    if succeeded not in (True, False):
        raise InputError(f"the agent must return True or False, not {type(succeeded).__name__}")
    return succeeded
