"""What holds of every kind of transcript."""

import codecs
import gzip
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from files.traces import bare_requests
from steadyspan import Settings
from steadyspan.analysis.enrich import enrich
from steadyspan.inputs import format
from steadyspan.inputs.files import InputError, Inputs
from transcripts.writers import ERROR, LINES, WRITERS, Atif, ClaudeCode, GeminiCli, OpenAiChat

every_format = pytest.mark.parametrize("kind", WRITERS)
shares_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)


def verdicts(report):
    return [(run["turns"], run["pattern"]) for run in report["runs"]]


@every_format
def test_each_request_is_a_run_with_its_own_verdict(kind, save, report):
    found = report(save(kind().healthy().storm().loop().content(), kind.name))
    assert verdicts(found) == [(4, "healthy"), (11, "retry_storm"), (15, "tool_loop")]
    tokens = [(run["input_tokens"], run["output_tokens"]) for run in found["runs"]]
    assert tokens == ([(400, 20), (1100, 55), (1500, 75)] if kind.has_tokens else [(0, 0)] * 3)
    assert not any("partial" in run["signals"] for run in found["runs"])


@every_format
def test_enrich_writes_otlp_that_gives_the_same_report(kind, save, run, report, tmp_path):
    path, copy = save(kind().healthy().storm().content(), kind.name), tmp_path / "copy.jsonl"
    run("enrich", path, "-o", copy)
    assert "resourceSpans" in json.loads(copy.read_text().splitlines()[0])
    assert report(copy)["runs"] == report(path)["runs"]


@every_format
def test_only_content_shows_the_calls(kind, save, run):
    path = save(kind().storm().content(), kind.name)
    assert "missing.txt" not in run("explain", path).stdout
    assert "cat missing.txt" in run("explain", path, "--content").stdout


@every_format
@shares_files
@given(
    st.lists(
        st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=4), max_size=4), min_size=1, max_size=3
    )
)
def test_every_call_has_one_span_after_its_turn(kind, save, spans, requests):
    writer, expected = kind(), []
    for request in requests:
        steps = [
            [(f"cat {at}", ERROR if code else "fine", code) for at, code in enumerate(t)] for t in request
        ]
        writer.work("Go on.", steps)
        expected += [name for turn in [*request, []] for name in ("chat", *["execute_tool"] * len(turn))]
    path = save(writer.content(), kind.name)
    steps = sorted(spans(path, "chat") + spans(path, "execute_tool"), key=lambda span: span.end_ns)
    roots = {root.span_id: root for root in spans(path, "invoke_agent")}
    assert [span.name.split()[0] for span in steps] == expected
    assert len({span.span_id for span in steps}) == len(steps)
    assert len(roots) == len(requests)
    assert all(
        roots[s.parent_id].start_ns <= s.start_ns < s.end_ns < roots[s.parent_id].end_ns for s in steps
    )


@every_format
@pytest.mark.parametrize(
    "resave",
    [
        lambda data: codecs.BOM_UTF8 + b"\r\n" + data.replace(b"\n", b"\r\n\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        gzip.compress,
        bytes.rstrip,
    ],
)
def test_how_it_was_saved_does_not_matter(kind, resave, save, report):
    path = save(kind().storm().content(), kind.name)
    clean = report(path)["runs"]
    assert report("-", stdin=resave(path.read_bytes()))["runs"] == clean


@every_format
def test_a_copy_of_a_file_adds_nothing(kind, save, report, tmp_path):
    for folder in "ab":
        save(kind().storm().content(), f"{folder}/{kind.name}")
    save(kind(seed=1).storm().content(), f"c/{kind.name}")
    assert verdicts(report(tmp_path)) == [(11, "retry_storm")] * 2


@pytest.mark.parametrize("kind", LINES)
@shares_files
@given(st.floats(0.1, 1))
def test_a_session_can_be_read_while_it_is_written(kind, save, spans, share):
    path = save(kind().storm().content())
    whole, data = [span.span_id for span in spans(path, "chat")], path.read_bytes()
    path.write_bytes(data[: int(len(data) * share)])
    so_far = [span.span_id for span in spans(path, "chat")]
    assert so_far == whole[: len(so_far)]
    assert len(so_far) >= 11 * share - 2


@pytest.mark.parametrize("kind", LINES)
@pytest.mark.parametrize(
    "bad", [b'{"type": "user", "mess', b'{"type": 7}', b"[" * 100_000, b"\xff\xfe secret"]
)
def test_a_bad_line_costs_only_itself(kind, bad, save, run):
    path = save(kind().storm().content())
    lines = path.read_bytes().splitlines(True)
    path.write_bytes(b"".join([*lines[:9], bad + b"\n", *lines[9:]]))
    result = run("report", path, "--format=json", status=1)
    assert verdicts(json.loads(result.stdout)) == [(11, "retry_storm")]
    assert f"{path}:10: " in result.stderr
    assert "secret" not in result.stderr


@pytest.mark.parametrize("kind", LINES)
@pytest.mark.parametrize("bad", [b'{"type": 7}', b'{"type" "user"}', b"Killed"])
def test_a_bad_last_line_is_not_taken_for_a_half_written_one(kind, bad, save, run):
    path = save(rows := kind().storm().content())
    path.write_bytes(path.read_bytes() + bad)
    assert f"{path}:{len(rows) + 1}: " in run("report", path, status=1).stderr


def test_a_line_may_be_half_written_up_to_any_byte(save, spans):
    path = save(ClaudeCode().healthy(turns=0).content())
    whole, last = path.read_bytes(), '{"a": [-1.5e+10, true, null, "é \\ud83d\\ude00 \\ud83d \\\\"]}'.encode()
    for end in range(len(last)):
        path.write_bytes(whole + last[:end])
        assert len(spans(path, "chat")) == 1


@pytest.mark.parametrize(("kind", "speaker"), [(ClaudeCode, "assistant"), (GeminiCli, "gemini")])
def test_a_misspelt_speaker_is_named_and_its_case_does_not_matter(kind, speaker, save, run, report):
    path = save(kind().storm().content())
    clean, text, given = report(path), path.read_text(), f'"type": "{speaker}"'
    assert report(stdin=text.replace(given, f'"type": "{speaker.title()}"')) == clean
    misspelt = text.replace(given, f'"type": "{speaker[1:]}"', 1)
    assert "its type is none of" in run("report", stdin=misspelt, status=1).stderr


def test_a_session_that_grows_while_it_is_enriched_keeps_its_roots(save, spans, tmp_path):
    path = save((session := ClaudeCode().storm()).content())
    session.work("Go.", [[("ls", "a", 0)]] * 200)

    def grow(stage, share):
        if stage == "Judging":
            save(session.content())

    enrich(Inputs([path], on_progress=grow), Settings(), tmp_path / "copy.jsonl")
    assert len(spans(tmp_path / "copy.jsonl", "invoke_agent")) == 2


@pytest.mark.parametrize(("kind", "noun"), [(Atif, "step"), (OpenAiChat, "message")])
def test_a_bad_element_costs_only_itself(kind, noun, save, run):
    writer = kind().storm()
    writer.rows.insert(3, {"source": 7, "role": 7})
    result = run("report", save(writer.content(), kind.name), "--format=json", status=1)
    assert verdicts(json.loads(result.stdout)) == [(11, "retry_storm")]
    assert f"{noun} 4: " in result.stderr


def test_a_first_line_that_was_cut_at_a_comma_costs_only_itself(save, run):
    path = save(GeminiCli().storm().content())
    path.write_text('{"sessionId": "s", "projectHash": "0",\n' + path.read_text())
    assert verdicts(json.loads(run("report", path, "--format=json", status=1).stdout)) == [
        (11, "retry_storm")
    ]


def test_a_session_may_begin_with_more_snapshots_than_are_looked_at(save, report, tmp_path):
    snapshot = {"type": "file-history-snapshot", "snapshot": {"files": "a" * (format.HEAD_BYTES // 50)}}
    save([snapshot] * 100 + ClaudeCode().storm().content())
    assert verdicts(report(tmp_path)) == [(11, "retry_storm")]


def test_a_document_past_the_limit_is_refused(save, monkeypatch):
    monkeypatch.setattr(format, "MAX_RECORD_BYTES", 1000)
    with pytest.raises(InputError, match="over the limit"):
        list(Inputs([save(Atif().storm().content(), Atif.name)]).spans())


def test_a_file_that_breaks_off_keeps_its_runs_whole(save, run):
    path = save(ClaudeCode().storm().content())
    path.write_bytes(gzip.compress(path.read_bytes())[:-4])
    (found,) = json.loads(run("report", path, "--format=json", status=1).stdout)["runs"]
    assert (found["turns"], "partial" in found["signals"]) == (11, False)


def test_a_long_session_comes_in_small_batches(save):
    path = save(ClaudeCode().work("Go.", [[("ls", "a", 0)]] * 500).content())
    assert max(len(batch.spans()) for batch in Inputs([path]).batches()) < 200


def test_the_agents_other_files_are_passed_over(save, report, tmp_path):
    save(ClaudeCode().storm().content(), "projects/p/session.jsonl")
    save([{"display": "Read the report.", "timestamp": 1, "sessionId": "s"}], "history.jsonl")
    save([{"type": "summary", "summary": "Reports", "leafUuid": "u"}], "projects/p/summary.jsonl")
    save([], "projects/p/empty.jsonl")
    save([{"sessionId": "s", "messageId": 0, "type": "user", "message": "Hello"}], "tmp/logs.json")
    save([{"content": "Read it", "status": "pending"}], "todos/list.json")
    save({"input": {"messages": [{"role": "assistant", "content": "Hello"}]}}, "example.json")
    (tmp_path / "notes.md").write_text('Rows have a "parentUuid" and a "type".\n')
    assert verdicts(report(tmp_path)) == [(11, "retry_storm")]


@pytest.mark.parametrize(
    ("kind", "session", "result"),
    [
        (ClaudeCode, "p/s.jsonl", "p/s/tool-results/b1.txt"),
        (GeminiCli, "p/chats/session-1.jsonl", "p/tool-outputs/session-1/run_shell_command_1.txt"),
    ],
)
def test_traces_that_a_tool_printed_are_not_the_agents_runs(kind, session, result, save, report, tmp_path):
    save(kind().storm().content(), session)
    printed = save(bare_requests()[0], result)
    assert verdicts(report(tmp_path)) == [(11, "retry_storm")]
    assert len(report(tmp_path, printed)["runs"]) == 2


def test_recorded_transcripts_give_what_their_model_counted(data, run, report, tmp_path):
    expected = {
        data / folder / name: facts
        for folder in ("transcripts", "exports")
        for name, facts in json.loads((data / folder / "expected.json").read_text()).items()
        if folder == "transcripts" or name.startswith("atif")
    }
    assert expected
    for path, facts in expected.items():
        run("enrich", path, "-o", tmp_path / "copy.jsonl")
        for source in path, tmp_path / "copy.jsonl":
            (found,) = report(source)["runs"]
            for key in "turns", "input_tokens", "output_tokens", "pattern":
                assert found[key] == facts[key], (path, key)
            assert not facts["tools"] or found["suspect"]["tool"] in facts["tools"]


def test_telemetry_that_uses_a_transcripts_words_is_not_taken_for_one(save, counts):
    words = (
        "parentUuid",
        "session_meta",
        "payload",
        "type",
        "session.start",
        "data",
        "parentId",
        "role",
        "content",
    )
    request = bare_requests()[0]
    plain = counts(save([request]))
    request["resourceSpans"][0]["resource"]["attributes"] += [{"key": word, "value": {}} for word in words]
    assert counts(save([request])) == plain != []
