"""Scripted agent runs as spans, and a gateway to send them through."""

from collections import Counter
from itertools import count

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from gateway.otlp import marks_of, request_of, span, spans_in
from steadyspan.dialects.reader import Reader
from steadyspan.gateway.annotator import LATE_SECONDS, QUIET_SECONDS, Annotator
from steadyspan.inputs.otlp_protobuf import read_spans
from steadyspan.metrics.runs import RunMetrics
from steadyspan.runs.replay import replay
from steadyspan.runs.strays import strays_among
from steadyspan.settings import Settings

ROOT = 1
SECRET = "hunter2secret"


def words(seed, length=60):
    """Text that shares no phrase with that of another seed."""
    letters = str.maketrans("0123456789", "ghjkmnpqrs")
    return " ".join(f"w{seed * 7919 + index * 31}".translate(letters) for index in range(length))


class Script:
    """Writes one trace's spans in the order that they end. A model call takes 3 s and a tool call 1 s."""

    def __init__(self, trace_id=1, start=1000):
        self.trace_id, self.spans, self.now, self.start = trace_id, [], start, start
        self.ids, self._turns = count(ROOT + 1), count()

    def add(self, name, attributes, parent, start, span_id=None, error=None):
        made = span(self.trace_id, span_id or next(self.ids), parent, name, attributes, start, self.now)
        if error:
            made.status.code, made.status.message = 2, error
        self.spans.append(made)
        return made

    def model(self, parent=ROOT):
        self.now += 3
        usage = {
            "gen_ai.usage.input_tokens": 1000 + 200 * next(self._turns),
            "gen_ai.usage.output_tokens": 50,
        }
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", **usage}
        return self.add("chat gpt-4o", attributes, parent, self.now - 3)

    def tool(self, name, arguments=None, result=None, parent=ROOT, error=None):
        self.now += 1
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        content = {"gen_ai.tool.call.arguments": arguments, "gen_ai.tool.call.result": result}
        attributes |= {key: text for key, text in content.items() if text}
        return self.add(f"execute_tool {name}", attributes, parent, self.now - 1, error=error)

    def turn(self, *call, parent=ROOT, **keywords):
        return [self.model(parent), self.tool(*call, parent=parent, **keywords)]

    def work(self, turns, parent=ROOT):
        for _ in range(turns):
            self.turn("read", words(int(self.now), 3), words(int(self.now) + 1), parent=parent)
        return self

    def storm(self, turns=12, parent=ROOT):
        for _ in range(turns):
            self.turn("fetch", f"{SECRET} page", parent=parent, error=f"denied for {SECRET}")
        return self

    def agent(self, name="solver", span_id=ROOT, parent=0, start=None, error=None):
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        self.add(f"invoke_agent {name}", attributes, parent, start or self.start, span_id, error)
        return self

    def plain(self, span_id=ROOT, parent=0, start=None, error=None):
        self.add("handle", {"http.route": "/"}, parent, start or self.start, span_id, error)
        return self


class Meters:
    """A real meter provider, which is collected whenever a test asks."""

    def __init__(self):
        self._reader = InMemoryMetricReader()
        self.provider = MeterProvider([self._reader], shutdown_on_exit=False)

    def by_state(self, name):
        found, data = Counter(), self._reader.get_metrics_data()
        for scope in data.resource_metrics[0].scope_metrics if data else ():
            for metric in (metric for metric in scope.metrics if metric.name == f"steadyspan.{name}"):
                for point in metric.data.data_points:
                    found[point.attributes.get("steadyspan.state")] += point.value
        return found

    def totals(self):
        """Runs and input tokens."""
        return self.by_state("runs").total(), self.by_state("tokens.input").total()


class Gateway:
    """An annotator with a clock that tests move, which keeps what came out."""

    def __init__(self, max_bytes=128 << 20, meters=None, **settings):
        self.settings, self.now = Settings.load(**settings), 0.0
        self.runs, self.expiries, self.worse, self.marks = [], [], [], {}
        self.meters = meters or Meters()
        self.metrics = RunMetrics(self.settings, self.meters.provider)
        listeners = (self._note, self.expiries.append)
        self.annotator = Annotator(
            self.settings, *listeners, max_bytes, lambda: self.now, on_worse=self.worse.append
        )

    def _note(self, report, replaced):
        """`runs` has each run's latest report. One that replaces a packed report finds it by its trace."""
        self.metrics.record(report, replaced)
        for earlier in replaced:
            same = [run for run in self.runs if run is earlier] or [
                r for r in self.runs if r.trace_id == earlier.trace_id
            ]
            self.runs = [run for run in self.runs if run is not next(iter(same), None)]
        self.runs.append(report)

    def send(self, spans, size=None, **resource):
        """In requests of `size` spans. Gives the marks by span id."""
        found, size = {}, size or len(spans)
        for start in range(0, len(spans), size):
            out = spans_in(self.annotator.annotate(request_of(spans[start : start + size], **resource)))
            assert [one.span_id for one in out] == [one.span_id for one in spans[start : start + size]]
            found |= {int.from_bytes(one.span_id): marks_of(one) for one in out}
        assert not self.annotator.spans["unjudged",]
        self.marks |= found
        return found

    def wait(self, seconds=QUIET_SECONDS):
        self.now += seconds
        self.annotator.expire(10**9)

    def idle(self):
        """Wait until nothing is held or left to count."""
        self.wait(max(self.settings.idle_seconds, LATE_SECONDS))
        self.wait(self.settings.idle_seconds)
        self.metrics.flush()


def traces_in(requests, settings):
    reader, traces = Reader(settings), {}
    for one in read_spans(b"".join(requests)):
        traces.setdefault(one.trace_id, []).append(reader.record(one))
    return traces


def replayed(requests, **settings):
    """The marks that the file commands would give, by trace and span id."""
    loaded = Settings.load(**settings)
    traces = traces_in(requests, loaded)
    strays = set(strays_among(traces))
    kept = [(int.from_bytes(key), records) for key, records in traces.items() if key not in strays]
    return {
        (trace_id.to_bytes(16), span_id): {
            key.removeprefix("steadyspan."): list(value) if isinstance(value, tuple) else value
            for key, value in attributes.items()
        }
        for judged in replay(loaded, kept)
        for trace_id, by_span in judged.attributes.items()
        for span_id, attributes in by_span.items()
    }


def expected(spans, **settings):
    return {span_id: marks for (_, span_id), marks in replayed([request_of(spans)], **settings).items()}
