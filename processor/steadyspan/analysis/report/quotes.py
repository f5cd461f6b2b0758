"""Reads the text of some runs back from the files, as judging keeps none. Only `--content` does this."""

import re
from collections.abc import Container

from steadyspan.analysis import load
from steadyspan.analysis.report import excerpts
from steadyspan.analysis.traces import OnlyTraces
from steadyspan.dialects.outcome_table import load_outcomes
from steadyspan.dialects.payload import Payloads, parse
from steadyspan.dialects.results import Envelopes
from steadyspan.dialects.step import UNKNOWN, Step
from steadyspan.inputs.files import Inputs
from steadyspan.inputs.raw import RawSpan
from steadyspan.kernels.text import Digest, digest, utf8
from steadyspan.settings import Settings

_MARK = "\ufdd0"  # A code point that Unicode keeps for a program's own use.
_MEDIUM = re.compile(f"{_MARK}[a-p]{{16}}{_MARK}")


class Quotes:
    """One line for each text in some traces. None is a text that the spans do not hold.

    A text is found by its digest, so it does not matter which span held it.
    """

    def __init__(
        self, inputs: Inputs, settings: Settings, trace_ids: Container[int], width: int = 300
    ) -> None:
        """Reads the files once, and keeps at most `width` characters of each text."""
        self._width = width
        self._lines: dict[tuple[str | int, int], str] = {}
        self._errors: dict[int, str] = {}  # Masked messages, by fingerprint.
        self._envelopes = Envelopes(load_outcomes(settings.outcomes))
        load.Traces(inputs, _Quoting(settings, trace_ids, self), alone=True).close()

    def message(self, text: Digest | None) -> str | None:
        """A step's `user_input` or `output`."""
        return self._lines.get(("message", hash(text)))

    def arguments(self, call: Step) -> str | None:
        return self._lines.get(("arguments", hash(call.arguments)))

    def result(self, call: Step) -> str | None:
        """Of a tool or model call that failed, the error."""
        if not call.has_failed():
            return self._lines.get(("result", hash(call.result)))
        texts = *filter(None, (call.result, call.error)), None
        found = (self._lines.get((call.fingerprint, hash(text))) for text in texts)
        return next((line for line in found if line is not None), None)

    def _add(self, step: Step) -> None:
        """`step` has texts in place of digests."""
        for said in step.user_input, step.output:
            if said is not None:
                self._keep("message", said, excerpts.one_line(_text(said)), keep_end=True)
        if step.arguments is not None:
            self._keep("arguments", step.arguments, excerpts.of_arguments(_text(step.arguments)))
        if step.has_failed():
            self._add_failure(step)
        elif step.result is not None:
            self._keep("result", step.result, excerpts.one_line(self._output(step.result)), keep_end=True)
        for call in step.inferred_calls:
            self._add(call)

    def _add_failure(self, step: Step) -> None:
        message = self._errors.get(step.fingerprint, "")
        outputs = [self._output(text, has_error=True) for text in (step.result, step.error) if text]
        line = next(filter(None, (excerpts.of_error(output, message) for output in outputs)), None)
        line = line or excerpts.one_line("\n".join(dict.fromkeys(outputs)).strip() or message)
        self._keep(step.fingerprint, step.result or step.error, line)
        self._keep(step.fingerprint, None, excerpts.one_line(message))

    def _output(self, result: bytes, has_error: bool = False) -> str:
        """A result without its envelope."""
        text = _text(result)
        if text.startswith("{") and isinstance(value := parse(text), dict):
            text = self._envelopes.open(value, text, UNKNOWN, has_error)[0] or text
        return self._envelopes.strip(text)[0]

    def _keep(self, role: str | int, text: bytes | None, line: str, keep_end: bool = False) -> None:
        found_by = None if text is None else digest(text.replace(_MARK.encode(), b""))
        line = line.encode(errors="replace").decode()  # JSON arguments can spell a lone surrogate.
        self._lines[role, hash(found_by)] = excerpts.clip(line, self._width, keep_end)


def _text(kept: bytes) -> str:
    return _MEDIUM.sub("[media]", kept.decode(errors="replace"))


class _Texts(Payloads):
    """Keeps each text where a digest would go, and marks the words that stand for media."""

    digest = staticmethod(utf8)

    def media_word(self, media: str | bytes) -> str | None:
        word = super().media_word(media)
        return word and _MARK + word + _MARK


class _Quoting(OnlyTraces):
    """Hands the steps to `quotes`, and keeps nothing itself."""

    def __init__(self, settings: Settings, trace_ids: Container[int], quotes: Quotes) -> None:
        super().__init__(settings, trace_ids, _Texts)
        self.classifier = self.classifier.keeping(quotes._errors)
        self._add = quotes._add

    def read(self, span: RawSpan) -> None:
        if step := super().read(span):
            self._add(step)
