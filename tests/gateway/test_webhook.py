"""`steadyspan serve --webhook`."""

import asyncio
import json
import socket
import threading

import pytest
from aiohttp import web
from click.testing import CliRunner
from yarl import URL

from gateway.otlp import pairs, request_of
from gateway.runs import SECRET, Script
from gateway.servers import Answer, Backend, Server, until
from steadyspan import Settings, Verdict
from steadyspan.cli import main
from steadyspan.gateway import log, state, webhook
from steadyspan.gateway.alarms import Alarm
from steadyspan.gateway.annotator import Annotator

KEY = "T000/B000/sesame1234"
ALARM = Alarm(1, "app", "solver", Verdict(state="unstable", pattern="tool_loop"))


def listening():
    alarms = []
    return alarms, Annotator(Settings(), lambda *_: None, lambda _: None, 1 << 24, on_alarm=alarms.append)


@pytest.mark.parametrize("size", [1, 5, 100])
def test_a_run_has_one_alarm_which_comes_with_its_first_unstable_step(size, tmp_path):
    (alarms, annotator), spans = listening(), Script().storm().work(3).storm().agent().spans
    annotator.annotate(request_of(Script(2).work(12).agent().spans))
    is_flagged = False
    for start in range(0, len(spans), size):
        is_flagged |= b"unstable" in annotator.annotate(request_of(spans[start : start + size]))
        assert len(alarms) == is_flagged
        if start == 20:
            state.save(tmp_path / "state", annotator)
            annotator = Annotator(
                Settings(), lambda *_: None, lambda _: None, 1 << 24, on_alarm=alarms.append
            )
            state.restore(tmp_path / "state", annotator)
    annotator.expire(100, idle_seconds=0)
    assert [(alarm.trace_id, alarm.service, alarm.verdict.pattern) for alarm in alarms] == [
        (1, "app", "retry_storm")
    ]


def test_a_run_in_many_traces_has_one_alarm():
    alarms, annotator = listening()
    for number, span in enumerate(Script().storm().spans, 1):
        span.trace_id, span.parent_span_id = number.to_bytes(16), b""
        span.attributes.extend(pairs({"gen_ai.conversation.id": "talk"}))
        annotator.annotate(request_of([span]))
    assert len(alarms) == 1


def test_names_stay_text():
    name = "<!channel> @here <@U1> <https://a.example|b> https://a.example\nTrace 0"
    verdict = Verdict(pattern="tool_loop", evidence=f"{name} failed", suggestion="&" * 5000)
    body = webhook.message(Alarm(1, name, name, verdict), 0)
    (block,) = body["blocks"]
    assert block["text"] == {"type": "plain_text", "text": body["text"], "emoji": False}
    assert [mark for mark in ("<", ">", "@here", "://") if mark in body["text"]] == []
    assert (len(body["text"]), len(body["text"].splitlines())) == (3000, 4)


def posted(statuses, play):
    """The texts that a server took, which answers with these statuses and then with 200."""
    texts, statuses = [], iter(statuses)

    async def handle(request):
        if (status := next(statuses, 200)) == 200:
            texts.append((await request.json())["text"])
        return web.Response(status=status, headers={"Retry-After": "0", "Location": "/elsewhere"})

    async def run():
        runner = web.ServerRunner(web.Server(handle))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        hook = webhook.Webhook(URL(f"http://127.0.0.1:{runner.addresses[0][1]}/{KEY}"))
        async with asyncio.timeout(60):
            await play(hook, texts)
        await hook.close()
        await runner.cleanup()

    asyncio.run(run())
    return texts


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(webhook, "_CLOSING_SECONDS", 60)
    monkeypatch.setattr(log, "_last", {})


def test_alarms_past_the_limit_are_counted_in_a_message(monkeypatch):
    async def flood(hook, _):
        for _ in range(1000):
            hook.post(ALARM)

    monkeypatch.setattr(webhook, "REFILL_SECONDS", 1e9)
    texts = posted([], flood)
    assert (len(texts), ["990 more" in text for text in texts].count(True)) == (webhook.BURST, 1)


@pytest.mark.parametrize("statuses", [[429, 503], [404], [302], [503] * 3])
def test_an_alarm_that_is_refused_is_tried_again_or_mentioned_later(statuses, monkeypatch, caplog):
    async def one(hook, texts):
        hook.post(ALARM)
        while not texts:
            await asyncio.sleep(0.01)

    monkeypatch.setattr(webhook, "REFILL_SECONDS", 0.01)
    (text,) = posted(statuses, one)
    is_lost = statuses[0] != 429
    assert ("tool_loop" in text, "1 more" in text, "could not post" in caplog.text) == (
        not is_lost,
        is_lost,
        is_lost,
    )
    assert "sesame" not in "".join(r.getMessage() for r in caplog.records if r.name == "steadyspan")


def test_spans_pass_while_the_endpoint_keeps_an_alarm_waiting(tmp_path):
    slack, bodies, answer = Backend(), [], threading.Event()
    slack.answer = lambda body: (bodies.append(body), answer.wait(120), Answer(body=b"ok"))[2]
    url, spans = f"{slack.urls['http/protobuf']}/{KEY}/traces", Script().storm().agent().spans
    with Server("--output", tmp_path / "traces.jsonl", STEADYSPAN_WEBHOOK=url) as server:
        assert server.http(request_of(spans[:-1])).status == 200
        until(lambda: bodies)
        assert server.http(request_of(spans[-1:])).status == 200
        answer.set()
        server.stop()
    slack.close()
    (body,) = bodies
    assert "in app is unstable: retry_storm" in json.loads(body)["text"]
    assert slack.received[0].headers["content-type"] == "application/json"
    assert SECRET.encode() not in body and "sesame" not in server.log


def test_a_dead_endpoint_costs_no_span_and_its_url_stays_out_of_the_log(tmp_path):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{dead.getsockname()[1]}/{KEY}"
        with Server("--output", tmp_path / "traces.jsonl", "--webhook", url) as server:
            for trace_id in range(1, 31):
                assert server.http(request_of(Script(trace_id).storm().agent().spans)).status == 200
            server.stop()
    assert "not told of 30 alarm(s)" in server.log and "sesame" not in server.log


def test_a_bad_url_is_not_repeated():
    result = CliRunner().invoke(main, ["serve", "--webhook", f"hooks/{KEY}"])
    assert result.exit_code and "the webhook URL must look like" in result.output
    assert "sesame" not in result.output
