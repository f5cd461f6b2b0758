"""The masked messages of errors. Only `--content` brings any into a report."""

from collections.abc import Sequence
from dataclasses import replace

from steadyspan.analysis.problems.problem import Problem
from steadyspan.dialects.reader import Reader
from steadyspan.inputs.files import Inputs


def with_messages(problems: Sequence[Problem], inputs: Inputs, reader: Reader) -> list[Problem]:
    """It reads the examples' traces again, as judging keeps no text."""
    wanted: dict[bytes, set[int]] = {}  # Fingerprints by trace.
    for problem in problems:
        if problem.fingerprint:
            wanted.setdefault(bytes.fromhex(problem.example_trace_id), set()).add(
                int(problem.fingerprint, 16)
            )
    messages: dict[tuple[str, str | None], str] = {}
    for span in inputs.spans() if wanted else ():
        if missing := wanted.get(span.trace_id):
            for fingerprint, message in reader.error_messages(span).items():
                if fingerprint in missing:
                    missing.remove(fingerprint)
                    messages[span.trace_id.hex(), f"{fingerprint:016x}"] = message
    return [replace(one, message=messages.get((one.example_trace_id, one.fingerprint))) for one in problems]
