"""Recorded runs go through Collector -> steadyspan -> Collector to a file, Prometheus and Jaeger."""

import json
import math
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import msgspec
import pytest

from pipeline.backends import DASHBOARD, PANELS, Dashboard, Jaeger, SpanFile, get
from pipeline.programs import CONFIG, STEADYSPAN, Hop, Replicas, Stack, chosen, until
from pipeline.traffic import post
from steadyspan.inputs.files import Inputs

pytestmark = pytest.mark.slow
with_jaeger = pytest.mark.parametrize("piped", ["one replica"], indirect=True, scope="module")

# Sent in turn, so the second's totals must leave out the first's. Only blame/ has failed roots.
PARTS = {"runs": ["runs"], "rest": ["captures", "blame"]}
# Its calls are repeated in traces of their own, which a gateway sees only within one request.
LEFT_OUT = "langgraph-openinference-plus-openai"


@pytest.fixture(scope="module")
def offline(data, tmp_path_factory):
    """What `enrich` and `report` say of each part."""
    folder = tmp_path_factory.mktemp("enriched")

    def judge(names):
        paths = [file for file in Inputs([data / name for name in names]).files if LEFT_OUT not in file.parts]
        enriched = folder / f"{names[0]}.jsonl"
        subprocess.run([STEADYSPAN, "enrich", *paths, "-o", enriched], check=True)
        spans = SpanFile(enriched).read()
        enriched.unlink()
        report = json.loads(subprocess.check_output([STEADYSPAN, "report", *paths, "--format", "json"]))
        return SimpleNamespace(files=paths, spans=spans, **report)

    with ThreadPoolExecutor() as pool:
        return dict(zip(PARTS, pool.map(judge, PARTS.values()), strict=True))


def totals(summary):
    """What each panel should add up to, going by the report."""
    tokens, states = summary["input_tokens"] + summary["output_tokens"], summary["states"]
    return pytest.approx(
        {
            "Runs": summary["runs"],
            "Unstable runs": states["unstable"],
            "Runs with a warning": states["warning"],
            "Unstable share": states["unstable"] / summary["runs"],
            "Failed runs": summary["failed_runs"],
            "Unexplained failures": summary["unexplained_failed_runs"] / (summary["failed_runs"] or 1),
            "Tokens": tokens,
            "Wasted tokens": summary["wasted_tokens"],
            "Wasted share": summary["wasted_tokens"] / tokens,
            "Dollars spent": summary["cost_usd"],
            "Dollars wasted": summary["wasted_usd"],
            "What to fix first": summary["wasted_tokens"],
            "Flagged runs": states["unstable"] + states["warning"],
            "Waste": summary["wasted_tokens"],
            "Failed runs by pattern and error type": summary["failed_runs"],
        },
        rel=1e-10,
        abs=1e-5,  # The report rounds each run's dollars.
    )


def shown(dashboard, expected):
    return {title: dashboard.total(title) for title in expected.expected}


def next_second():
    time.sleep(1 - time.time() % 1)
    return math.floor(time.time())


def requests_in(file):
    """A capture has one span a line. As in an SDK, a few of those go together."""
    held, size = [], 0
    for batch in Inputs([file]).batches():
        held += msgspec.json.decode(text := batch.json(), type=dict[str, list[msgspec.Raw]])["resourceSpans"]
        if (size := size + len(text)) > 30_000:
            yield msgspec.json.encode({"resourceSpans": held})
            held, size = [], 0
    if held:
        yield msgspec.json.encode({"resourceSpans": held})


def send_through(stack, folder, alone, offline):
    to_jaeger, jaeger = stack.jaeger() if alone else (None, None)
    entry = (Hop if alone else Replicas)(stack, stack.file_backend(folder / "out.jsonl", to_jaeger))
    hops = getattr(entry, "hops", [entry])
    prometheus = stack.prometheus([target for hop in hops for target in hop.scraped])
    written = SpanFile(folder / "out.jsonl")
    # The alert rules take what they find at their start to be old.
    assert until(
        lambda: get(f"http://{prometheus}/api/v1/query", query="steadyspan:evaluations > 2")["result"]
    )

    def send(file):
        for body in requests_in(file):
            post(entry.url, body, "application/json")

    def pipe(part):
        start, expected = next_second(), totals(part.summary)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(send, part.files))
        until(lambda: part.spans.ids <= written.read().ids)
        # Metrics wait a minute for a run that a later trace of its conversation may continue.
        until(lambda: Dashboard(prometheus, start, next_second()).total("Runs") >= part.summary["runs"], 150)
        until(lambda: shown(Dashboard(prometheus, start, next_second()), expected) == expected, 90)
        return Dashboard(prometheus, start, next_second())

    dashboards = {name: pipe(part) for name, part in offline.items()}
    (folder / "out.jsonl").unlink()
    return SimpleNamespace(written=written, dashboards=dashboards, jaeger=Jaeger(jaeger), replicas=len(hops))


@pytest.fixture(scope="module")
def pipelines(request, offline, tmp_path_factory):
    """Each waits for its metrics, so they run side by side."""
    with ExitStack() as stacks, ThreadPoolExecutor() as pool:

        def begin(name):
            folder = tmp_path_factory.mktemp("piped")
            stack = stacks.enter_context(Stack(folder))
            return pool.submit(send_through, stack, folder, name == "one replica", offline)

        yield {name: begin(name) for name in chosen(request, "piped")}


@pytest.fixture(scope="module", params=["one replica", "three replicas"])
def piped(request, pipelines):
    return pipelines[request.param].result()


@pytest.fixture
def runs(offline):
    return [run for part in offline.values() for run in part.runs]


def test_every_span_arrives_and_every_run_has_the_verdict_of_enrich(piped, offline, runs):
    assert piped.written.ids == {key for part in offline.values() for key in part.spans.ids}
    expected = {key: verdict for part in offline.values() for key, verdict in part.spans.verdicts.items()}
    assert len(expected) == len(runs) > 0
    assert piped.written.verdicts == expected


def test_every_replica_does_some_of_the_counting(piped):
    counters = get(
        f"{piped.dashboards['runs'].api}/query", query="sum by (steadyspan_instance) (steadyspan_runs_total)"
    )
    assert len(counters["result"]) == piped.replicas


@pytest.mark.parametrize("part", PARTS)
def test_the_dashboard_totals_equal_the_report(piped, offline, part):
    expected = totals(offline[part].summary)
    assert shown(piped.dashboards[part], expected) == expected


def test_every_panel_returns_data_and_none_is_always_zero(piped):
    for title, panel in PANELS.items():
        assert piped.dashboards["runs"].ask(panel["targets"][0]), title
        for column in range(len(panel["targets"])):
            assert any(dashboard.total(title, column) > 0 for dashboard in piped.dashboards.values()), title


@pytest.mark.parametrize(
    "variable", [v for v in DASHBOARD["templating"]["list"] if v["type"] == "query"], ids=lambda v: v["name"]
)
def test_each_filter_offers_values_and_picks_their_runs(piped, offline, variable):
    dashboard, name = piped.dashboards["runs"], variable["name"]
    series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
    offered = get(f"{dashboard.api}/label/{label}/values", **{"match[]": series})
    values = [(run["suspect"] or {}).get(name) or run.get(name) for run in offline["runs"].runs]
    assert set(offered) >= set(values) - {None} != set()
    for value in set(values) - {None}:
        assert dashboard.total("Runs", **{name: re.escape(value).replace("\\", "\\\\")}) == values.count(
            value
        )


def test_failed_calls_and_their_shares_are_those_of_the_spans(piped, offline):
    """Every call in runs/ has a span."""
    calls, dashboard = offline["runs"].spans.calls, piped.dashboards["runs"]
    shares = dashboard.rows("Failed calls by tool and cause", column=1)
    rows = dashboard.rows("Failed calls by tool and cause")
    failed = {key: count for key, count in calls.items() if key[-1]}
    assert {(row["service"], row["tool"], row["cause"]): count for row, count in rows} == failed != {}
    assert {(row["service"], row["tool"], row["cause"]): share for row, share in shares} == pytest.approx(
        {key: count / calls[*key[:2], None] for key, count in failed.items()}
    )


def test_the_alert_rules_see_the_real_series(piped):
    api, wanted = piped.dashboards["runs"].api, {"AgentRetryStorm", "AgentToolFailing"}
    assert until(
        lambda: wanted <= {alert["labels"]["alertname"] for alert in get(f"{api}/alerts")["alerts"]}, 30
    )
    assert get(f"{api}/query", query="steadyspan:cost_wasted:increase1h > 0")["result"]


@with_jaeger
def test_jaeger_finds_exactly_the_traces_that_each_documented_filter_promises(piped, runs):
    def blames(run, **suspect):
        return suspect.items() <= (run["suspect"] or {}).items()

    promised = {
        "Unstable traces": lambda run: run["state"] == "unstable",
        "Retry storms on one tool": lambda run: (
            run["pattern"] == "retry_storm" and blames(run, tool="run_sql")
        ),
        "Unstable runs that did not recover": lambda run: run["state"] == "unstable" and not run["recovered"],
        "Runs let down by a tool": lambda run: blames(run, error_type="environment.tool_failure"),
    }
    section = (CONFIG.parent / "docs/application.md").read_text().split("In Jaeger")[1].split("##")[0]
    filters = dict(re.findall(r"^\| (.+) \| `(.+)` \|$", section, re.MULTILINE))
    assert filters.keys() == promised.keys()
    for name, tags in filters.items():
        expected = {run["trace_id"] for run in runs if promised[name](run)}
        assert piped.jaeger.search(tags) == expected != set(), name


@with_jaeger
@pytest.mark.parametrize(
    ("title", "part"),
    [
        ("What to fix first", "rest"),
        ("Failed runs by pattern and error type", "rest"),
        ("Failed calls by tool and cause", "runs"),
    ],
)
def test_the_links_of_each_row_lead_to_traces(piped, title, part):
    rows = [row for row, _ in piped.dashboards[part].rows(title)]
    for link in PANELS[title]["fieldConfig"]["defaults"]["links"]:
        linked = [row for row in rows if row.keys() >= set(re.findall(r"fields\.(\w+)", link["url"]))]
        assert linked
        assert all(piped.jaeger.follow(link, row) for row in linked)
