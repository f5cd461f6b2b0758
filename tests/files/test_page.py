"""What goes into the HTML page. test_browser.py tries the page itself."""

import base64
import json
import re
import zlib

import pytest

from files.traces import renumbered, spans_of, with_secret
from scripted import Script
from steadyspan.analysis.report import listing
from steadyspan.analysis.report.trace_url import checked_trace_url


@pytest.fixture
def page(save, run):
    return lambda requests, *options: run("report", save(requests), "--format=html", *options).stdout


def data_of(html):
    return json.loads(re.search(r'id="data">(.*?)</script>', html)[1])


def details_of(html):
    return [
        one
        for block in data_of(html)["blocks"]
        for one in json.loads(zlib.decompress(base64.b64decode(block)))
    ]


def test_content_stays_out_of_the_compressed_part_too(requests, page):
    details = json.dumps(details_of(page(with_secret(requests, "hunter2"))))
    assert "run_sql" in details and "hunter2" not in details and "SELECT" not in details


def test_a_cap_lists_the_runs_that_it_cut_off(page):
    script = Script("none")
    for model, lengths in ("small", [3, 5, 6] + [10] * 5), ("large", [10, 12, 15]):
        for length in lengths:
            with script.agent() as agent:
                for _ in range(length):
                    agent.call("read_page", attributes={"gen_ai.request.model": model})
    data = data_of(page([json.loads(script.otlp())]))
    assert "exactly 10 turns" in data["problems"][0]["name"]
    assert [row[2] for row in data["rows"] if 0 in row[-1]] == [10] * 5


def test_each_budget_holds_and_goes_to_examples_and_failed_runs_first(requests, page, save, monkeypatch):
    for name, size in ("MAX_TABLE_BYTES", 9000), ("MAX_BYTES", 20_000), ("MAX_QUOTED_BYTES", 20_000):
        monkeypatch.setattr(listing, name, size)
    monkeypatch.setattr(listing, "BLOCK_RUNS", 5)
    healthy = [renumbered(requests[0], number) for number in range(1, 150)]
    labels = save(f"trace_id,outcome\n{149:032x},failure\n".encode(), "labels.csv")
    html = page(healthy + requests[1:], "--content", "--labels", labels)
    data = data_of(html)
    sizes = {name: len(json.dumps(data[name], separators=",:", ensure_ascii=False).encode()) for name in data}
    assert sizes["kinds"] + sizes["rows"] <= 9010 and sizes["quoted"] <= 20_010
    assert sizes["kinds"] + sizes["rows"] + sizes["blocks"] <= 20_010
    assert 4 <= len(data["quoted"]) < data["opened"] == len(details_of(html)) < len(data["rows"]) < 153
    wanted = {spans_of([request])[0]["traceId"] for request in requests[1:]} | {f"{149:032x}"}
    assert {row[0] for row in data["rows"][:5]} == wanted
    assert re.search(rf"Of 153 runs, this page had room to list {len(data['rows'])},", html)


def test_the_dates_are_those_of_the_first_and_last_run(requests, page):
    for request, day in zip(requests, (20_003, 20_400), strict=False):
        spans = spans_of([request])
        shift = (day * 86_400 + 3600) * 10**9 - int(spans[0]["startTimeUnixNano"])
        for span in spans:
            span.update(
                {key: str(int(span[key]) + shift) for key in ("startTimeUnixNano", "endTimeUnixNano")}
            )
    assert "07 Oct 2024 to 08 Nov 2025" in page(requests[:2])


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("javascript:alert(1)//http://a/{trace_id}", "http:// or https://"),
        (" JavaScript:alert('{trace_id}')", "http:// or https://"),
        ("data:text/html,{trace_id}", "http:// or https://"),
        ("ht\ttp://a/{trace_id}", "http:// or https://"),
        ("//a/{trace_id}", "http:// or https://"),
        ("{trace_id}", "http:// or https://"),
        ("https://a/trace", "must hold {trace_id}"),
        ("https://a/{trace_id}/{traceId}", "not {traceId}"),
        ("https://me:secret@a/{trace_id}", "password"),
    ],
)
def test_a_trace_url_must_be_a_web_address(template, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        checked_trace_url(template)


def test_the_trace_url_is_an_option_of_report(requests, page, run):
    assert (
        data_of(page(requests, "--trace-url", "HTTPS://a/{trace_id}"))["traceUrl"] == "HTTPS://a/{trace_id}"
    )
    assert (
        "http:// or"
        in run("report", "--format=html", "--trace-url", "javascript:{trace_id}", status=2).stderr
    )
    assert "needs --format html" in run("report", "--trace-url", "http://a/{trace_id}", status=2).stderr


def test_an_alarm_lies_on_or_above_its_threshold(requests, save, run):
    for request in requests[1:]:
        rows = json.loads(run("explain", save([request]), "--format=json").stdout)["turn_table"]
        first = next(at for at, row in enumerate(rows) if row["energy"] >= 10)
        assert rows[first]["alarm"]
