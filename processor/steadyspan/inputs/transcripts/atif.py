"""Trajectories in Harbor's Agent Trajectory Interchange Format: one in a file, or one on each line."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from steadyspan.inputs import format
from steadyspan.inputs.format import BadRecord, Part
from steadyspan.inputs.transcripts.reading import elements, has_keys, key_of, one_of
from steadyspan.inputs.transcripts.session import Agent, Session, included
from steadyspan.inputs.transcripts.source import Kind, Source
from steadyspan.inputs.transcripts.spans import Usage, time_ns
from steadyspan.inputs.transcripts.vendors import result_text

_NOUN = "an ATIF trajectory"
_REFERRING = b"trajectory_path", b"trajectory_ref"  # They are found several times as fast as the pattern.
_REFERENCE = re.compile(rb'trajectory_(?:path|ref)"\s*:\s*"([^"]*)"')
_MAX_DEPTH = 32  # Of sub-agents within sub-agents.


class _Reference(Struct):
    trajectory_id: str | None = None
    trajectory_path: str | None = None


class _Extra(Struct):
    """Harbor's converters keep here what the format has no field for."""

    is_error: Any = None
    tool_result_is_error: Any = None
    is_sidechain: Any = None
    agent_id: Any = None
    context_management: Any = None
    cache_creation_input_tokens: int | None = None


class _Result(Struct):
    source_call_id: str | None = None
    content: Any = None
    subagent_trajectory_ref: list[_Reference] | None = None
    extra: _Extra | None = None


class _Observation(Struct):
    results: list[_Result] = field(default_factory=list)


class _Call(Struct):
    tool_call_id: str | None = None
    function_name: str | None = None
    arguments: Any = None


class _Metrics(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    extra: _Extra | None = None


class _Step(Struct):
    source: str
    timestamp: str | None = None
    model_name: str | None = None
    message: Any = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    metrics: _Metrics | None = None
    is_copied_context: bool | None = None
    llm_call_count: int | None = None
    extra: _Extra | None = None

    def __post_init__(self) -> None:
        self.source = one_of(self.source, "source", ("system", "user", "agent"))


class _Agent(Struct):
    name: str | None = None
    model_name: str | None = None


class _Trajectory(Struct):
    steps: list[Raw]
    session_id: str | None = None
    trajectory_id: str | None = None
    agent: _Agent = field(default_factory=_Agent)
    continued_trajectory_ref: str | None = None
    subagent_trajectories: "list[_Trajectory] | None" = None


_decode = msgspec.json.Decoder(_Trajectory, strict=False).decode
_decode_step = msgspec.json.Decoder(_Step, strict=False).decode


def _referred_files(file: Path) -> list[Path]:
    """Those of its sub-agents, and those in which it goes on."""
    found = [file] if file.suffix.lower() == ".json" else []
    for other in found:
        with suppress(OSError), other.open("rb") as stream:
            if b'"ATIF-v' in stream.peek():
                text = stream.read(min(os.fstat(stream.fileno()).st_size, format.MAX_RECORD_BYTES))
                names = _REFERENCE.findall(text) if any(key in text for key in _REFERRING) else ()
                files = dict.fromkeys(_beside(file, name.decode(errors="replace")) for name in names)
                found += [referred for referred in files if referred and referred not in found]
    return found[1:]


def _beside(file: Path, reference: str | None) -> Path | None:
    """A path that leaves the file's folder is one on the machine that wrote it. Only its name counts."""
    path = Path(reference or "")
    path = file.parent / (path.name if path.is_absolute() or ".." in path.parts else path)
    return path if os.path.isfile(path) else None  # noqa: PTH113  It takes any text, however long.


class _Reader:
    def __init__(self, file: Path, trajectory: _Trajectory) -> None:
        self.session = Session(trajectory.agent.name or "agent")
        self.session.id = trajectory.session_id
        self._file, self._read = file, {file}

    def play(self, agent: Agent, line: int, trajectory: _Trajectory, depth: int = 0) -> Iterator[Part]:
        """A trajectory's steps, with those of the trajectories that it refers to."""
        if depth > _MAX_DEPTH:
            yield BadRecord(line, f"trajectories refer to each other more than {_MAX_DEPTH} deep")
            return
        agent.name, agent.model = trajectory.agent.name or agent.name, trajectory.agent.model_name
        others = enumerate(trajectory.subagent_trajectories or ())
        embedded = {other.trajectory_id or at: other for at, other in others}
        last_turn, side_chains, key = agent.turn, dict[str, Agent](), ""
        for number, step in enumerate(elements(line, trajectory.steps, _decode_step, "step")):
            if isinstance(step, BadRecord):
                yield step
            elif not step.is_copied_context:
                key, own, ns = key or _key(trajectory, step), agent, time_ns(step.timestamp)
                if step.extra and step.extra.is_sidechain:
                    name = str(step.extra.agent_id)
                    own = side_chains[name] = side_chains.get(name) or self.session.sub_agent(None)
                # A continuation begins with a handover in the user's role.
                _take(
                    own, f"{key} {number}", ns, step, can_request=not last_turn or agent.turn is not last_turn
                )
                for result in step.observation.results if step.observation else ():
                    for reference in result.subagent_trajectory_ref or ():
                        sub_agent = own.delegate(result.source_call_id, None)
                        if other := embedded.pop(reference.trajectory_id or "", None):
                            yield from self.play(sub_agent, line, other, depth + 1)
                        else:
                            yield from self._follow(sub_agent, reference.trajectory_path, depth + 1)
                        sub_agent.close()
                        own.wait(sub_agent.clock)
                    _answer(own, ns, step, result)
                yield from self.session.ready()
        for other in embedded.values():
            yield from self.play(self.session.sub_agent(None), line, other, depth + 1)
        yield from self._follow(agent, trajectory.continued_trajectory_ref, depth + 1)

    def _follow(self, agent: Agent, reference: str | None, depth: int) -> Iterator[Part]:
        def read(source: Source) -> Iterator[Part]:
            for found in source.documents(_decode, _NOUN):
                yield from [found] if isinstance(found, BadRecord) else self.play(agent, *found, depth)

        if (file := _beside(self._file, reference)) and file not in self._read:
            self._read.add(file)
            yield from included(file, read)


def _key(trajectory: _Trajectory, first: _Step) -> str:
    """Trajectories may share a session's id. The first step's time, or else the steps, tell them apart."""
    return f"{trajectory.session_id} {trajectory.trajectory_id} {first.timestamp or key_of(trajectory.steps)}"


def _take(agent: Agent, key: str, ns: int, step: _Step, can_request: bool) -> None:
    if step.source == "user":
        agent.hear(key, ns, result_text(step.message), can_request)
    elif step.source == "agent":
        turn = agent.reply(key, ns)
        turn.model, turn.is_model_call = step.model_name or turn.model, step.llm_call_count != 0
        turn.thoughts, turn.texts = [step.reasoning_content or ""], [result_text(step.message)]
        if metrics := step.metrics:
            written = (metrics.extra or _Extra()).cache_creation_input_tokens
            turn.usage = Usage(
                metrics.prompt_tokens, metrics.completion_tokens, metrics.cached_tokens, written
            )
        for call in step.tool_calls or ():
            agent.call(call.tool_call_id, call.function_name, call.arguments)
    elif step.extra and step.extra.context_management:
        agent.compact()


def _answer(agent: Agent, ns: int, step: _Step, result: _Result) -> None:
    """A result that answers no tool call, such as a terminal's screen, reaches the model as a message."""
    text, extra = result_text(result.content), result.extra or step.extra or _Extra()
    if not agent.answer(
        result.source_call_id, ns, text, True in (extra.is_error, extra.tool_result_is_error)
    ):
        agent.note(ns, text)


def _recognises(head: bytes) -> bool:
    if b'"ATIF-v' in head:
        return has_keys(head, b"schema_version")
    return b'"step_id"' in head and has_keys(head, b"agent", b"steps")  # The version has a default.


def _read(file: Path, source: Source) -> Iterator[Part]:
    for document in source.documents(_decode, _NOUN):
        if isinstance(document, BadRecord):
            yield document
        else:
            reader = _Reader(file, document[1])
            yield from reader.session.finish(reader.play(reader.session.main, *document))


KIND = Kind("ATIF", _recognises, _read, _referred_files)
