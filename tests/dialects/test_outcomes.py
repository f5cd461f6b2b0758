"""What happened to a call, as its span's attributes say."""

import json
import subprocess
import sys

import pytest

from cases.writing import LANGUAGES
from scripted import Script, ours, text_of
from steadyspan import Settings
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import FAILED, GENERIC_ERROR, PENDING
from steadyspan.guard import steps
from steadyspan.inputs.raw import RawSpan
from steadyspan.settings import SettingsError

READER = Reader(Settings())
TRACEBACK = 'Traceback (most recent call last):\n  File "/app/a.py", line 3, in <module>\n    main()\n'
FAILED_JOB = '{"id": "j1", "status": "failed"}'


def attributes(tool, result, arguments=None):
    given = {"name": tool, "call.result": result, "call.arguments": arguments}
    known = {f"gen_ai.tool.{key}": text_of(value) for key, value in given.items() if value is not None}
    return {"gen_ai.operation.name": "execute_tool", **known}


def annotated(values, error=None, error_type="ToolError", **settings):
    script = Script(**settings)
    with script.agent(), script.span("step", values, error=error, error_type=error_type):
        pass
    return ours(script.spans[0])


def called(tool, result, arguments=None, error=None, **settings):
    """The cause if it failed, and otherwise the outcome."""
    found = annotated(attributes(tool, result, arguments), error, **settings)
    assert (found.get("outcome") == "failed") == ("error.cause" in found) == ("error.fingerprint" in found)
    return found.get("error.cause") or found.get("outcome")


def shell(command, output, code=None):
    trailer = "" if code is None else f"\n[Command finished with exit code {code}]"
    return "bash", output + trailer, {"command": command}


def fingerprint(*call):
    return annotated(attributes(*call))["error.fingerprint"]


def pytest_output(name, got, seconds):
    return f"E   assert {got} == 4\nFAILED tests/a.py::{name}\n1 failed, 8 passed in {seconds}s"


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (
            ("run", "<returncode>2</returncode>\n<output>\nls: a: No such file or directory\n</output>"),
            "not_found",
        ),
        (
            ("run", "Chunk ID: 1f\nWall time: 0.1 seconds\nProcess exited with code 1\nOutput:\nno"),
            "check_failed",
        ),
        (("run", "sh: 1: xxd: not found\n<shellId: 3 completed with exit code 127>"), "missing_dependency"),
        (("run", {"output": "rm: a: Permission denied", "metadata": {"exit": 1}}), "permission"),
        (("run", {"stdout": "Error: 3 rows skipped", "exit_code": 0, "error": "a warning"}), "ok"),
        (("fit", {"slope": 2.1, "error": 0.03}), "ok"),
        (("run", {"rows": 3, "error": "None"}), "ok"),
        (
            ("get", {"content": [{"type": "text", "text": "Slow down: rate limit"}], "isError": True}),
            "rate_limit",
        ),
        (("get", {"type": "text", "text": '{"status": 400, "message": "no title"}'}), "invalid_input"),
        (("get", {"status_code": 503, "body": "later"}), "unavailable"),
        (("get", {"errors": [{"message": "Forbidden"}], "data": None}), "permission"),
        (("get", {"success": False, "message": "Order cannot be changed"}), "rejected"),
        (("get", {"result": "Error: no user with that id"}), "not_found"),
        (("get", TRACEBACK + "ValueError: invalid date"), "invalid_input"),
        (("click", "TimeoutError: Locator.click: Timeout 500ms exceeded.\n" + "link\n" * 9000), "timeout"),
        (shell("python a.py", TRACEBACK + "ValueError: invalid date", 1), "check_failed"),
        (shell("javac A.java", "/bin/bash: line 9: javac: command not found", 0), "missing_dependency"),
        (shell("pytest | tail", pytest_output("test_a", 3, 1), 0), "check_failed"),
        (shell("ls a | head", "ls: cannot access 'a': No such file or directory", 0), "not_found"),
        (shell("cd a && grep x b", "bash: cd: a: No such file or directory", 1), "not_found"),
        (shell("bin/test", "6 passed, 1 exceptions", 1), "check_failed"),
        (shell("grep -rn x src", "", 1), "ok"),
        (shell("grep ERROR log | head -2", "ERROR: disk full\nERROR: disk full", 1), "ok"),
        (shell("python a.py", TRACEBACK + "ImportError: no plugin\nDone", 0), "ok"),
        (shell("cat log", "start\n" * 80 + TRACEBACK + "KeyError: 1"), "ok"),
        (shell("which x || echo 'x not found'", "x not found"), "ok"),
        (shell("echo waiting", "waiting"), "ok"),
        (("web_search", "TypeError: x is not a function, and how to fix it\n" * 9), "ok"),
        (("close", "Ticket closed as invalid"), "ok"),
        (("close", "Ticket closed as not found"), "ok"),
        (("create", "Issue 12: Login timed out"), "ok"),
        (("review", {"status": "rejected"}), "ok"),
        (("set", "Timeout set"), "ok"),
        (("scan", "Errors found: none"), "ok"),
        (("get_order", {"status": "pending", "items": ["a lamp with a green shade"] * 20}), "ok"),
        (("get_job", {"status": "running", "progress": 0.4}), "pending"),
        (("wait_agent", {"status": {}, "timed_out": True}), "pending"),
        (("wait_agent", "TimeoutError: no answer in 30 s"), "pending"),
        (("bash", "Command running in background with ID: b1"), "pending"),
        (shell("gh pr checks", "lint\tpass\t9s\nunit\tpending\t0\thttps://ci.example/1", 8), "pending"),
        (shell("./orders list", "ID    STATUS\no1    shipped    3\no2    pending    4", 0), "ok"),
        (("bash", "ID    STATUS\no1    shipped    3\no2    pending    4", {"command": "./orders"}), "ok"),
        (
            shell("git push", " ! [rejected] main (fetch first)\nerror: failed to push some refs", 1),
            "rejected",
        ),
        (
            shell("git pull", "Permission denied (publickey).\nfatal: Could not read from remote.", 128),
            "permission",
        ),
        (shell("cp a b", "cp: cannot create 'b': No space left on device", 1), "other"),
        (("run_python", "Error executing code: Expecting value: line 1 column 1 (char 0)"), "invalid_input"),
        (("get", "FileNotFoundError: [Errno 2] No such file or directory: 'a'"), "not_found"),
        (("browse", "unsupported call: browse"), "invalid_input"),
        (("write_stdin", "write_stdin failed: Unknown process id 5"), "not_found"),
        (("Bash", "This command requires approval", {"command": "make"}, ""), "permission"),
        (("helper", "Subagent 'helper' finished.\nTermination Reason: ERROR"), "other"),
        (("edit", "The new text is identical to the old.", None, ""), "invalid_input"),
        (("show", "Here is a.py\n" + "raise ValueError('invalid')\n" * 50, None, ""), "other"),
        (("get", None), None),
        (("run", "no\r\nExit code: 1\r\n"), "check_failed"),
        (("run", "Exit code: 1\r\nno"), "check_failed"),
        (
            ("run", {"stdout": "", "stderr": "sh: 1: x: not found", "interrupted": False}),
            "missing_dependency",
        ),
        (shell("cat src/rate_limit.py", "cat: src/rate_limit.py: No such file or directory", 1), "not_found"),
        (shell("python a.py", TRACEBACK + "NameError: name 'rate_limit' is not defined", 1), "check_failed"),
        (shell("python a.py", TRACEBACK + "ApiError: {'type': 'rate_limit_error'}", 1), "rate_limit"),
        (shell("pytest", "order  pending\n" + pytest_output("test_a", 3, 1), 1), "check_failed"),
        (shell("npm i a | tail", "npm error code E404\nnpm error 404 Not Found\nnpm error", 0), "not_found"),
        (shell("kubectl logs web | tail -2", "starting\nERROR: no database", 0), "ok"),
        (shell("git -C repo grep x", "", 1), "ok"),
        (shell("command -v mvn", "", 1), "ok"),
        (("check", "No requests timed out."), "ok"),
        (("get", "No such file"), "not_found"),
        (("get", "The file doesn\u2019t exist"), "not_found"),
        (("get", "Página no encontrada"), "not_found"),
        # Names say nothing of the cause.
        (("query", 'Error: column "rate_limit" does not exist'), "not_found"),
        (("query", "no such table: throttle_rules"), "not_found"),
        (("set", "Error: missing required parameter: timeout"), "invalid_input"),
        (("get", "Error: 'rate_limit_exceeded'"), "rate_limit"),
        (shell("python a.py", TRACEBACK + "TypeError: RateLimiter() takes no arguments", 1), "check_failed"),
        (shell("python a.py", TRACEBACK + "AssertionError: got status 401", 1), "check_failed"),
        (shell("node a.js", "TypeError: fetch failed\n    at main (/a.js:1:1)", 1), "unavailable"),
        # An exception's text without its class.
        (("get", "Client error '404 Not Found' for url 'https://a.example'"), "not_found"),
        (("get", "connect ECONNREFUSED 10.0.0.1:5432"), "unavailable"),
        (("load", "[Errno 13] Permission denied: 'a'"), "permission"),
        (("click", "Locator.click: Timeout 30000ms exceeded."), "timeout"),
        (("post", "failed to create issue: POST https://a.example/issues: 403 Not for you"), "permission"),
        # What stands around a command, or around its output.
        (shell("# let's look\ngrep x a", "", 1), "ok"),
        (shell("timeout 20 grep x a", "", 1), "ok"),
        (shell("bash -lc 'rg x src'", "", 1), "ok"),
        (shell("ls a", "me@box:~$ ls a\nls: a: No such file or directory\nme@box:~$ "), "not_found"),
        (("edit", "[edit for 'a'] Result:\nThe tool execution failed with this error:\nno"), "other"),
        (("run", "Command executed in terminal 1.\nExit code: 1\nOutput:\nno"), "check_failed"),
        (("get", {"errorMessages": ["Issue does not exist"], "errors": {}}), "not_found"),
        (("get", {"errorMessages": [], "errors": {}}), "ok"),
        (("get_checks", {"state": "failure", "total_count": 2}), "ok"),
        # The status of what was looked up, or of the call itself.
        (("get_job", {"id": "j1", "status": "failed"}), "ok"),
        (("paymentStatus", {"status": "FAILED", "reason": "Permission denied", "createdAt": 17}), "ok"),
        (("get_job", {"status": "failed", "error": "No memory", "exit_code": 9, "ended_at": 17}), "ok"),
        (("get_job", {"id": "j1", "status": "failed"}, None, "connection refused"), "unavailable"),
        (("get_job", {"id": "j1", "status": "failed", "ok": False}), "other"),
        (("get_job", {"id": "j1", "status": "error"}), "other"),
        (("run_job", {"id": "j1", "status": "failed", "finished_at": 17}), "other"),
        (("update_job_status", {"id": "j1", "status": "failed"}), "other"),
        (("get_job", {"status": "failed", "request_id": "r1"}), "other"),
        (("get_job", {"job_id": "j1", "status": "failed", "message": "Job not found"}), "not_found"),
        (("get_job", {"id": "j1", "status": "failed", "status_code": 503}), "unavailable"),
        (("post_status", {"id": "j1", "status": "failed"}), "other"),
        (("get_job", {"isError": True, "content": [{"type": "text", "text": FAILED_JOB}]}), "other"),
        (("get_job", {"isError": False, "content": [{"type": "text", "text": FAILED_JOB}]}), "ok"),
        (("get_job", {"id": "j1", "status": "failed", "is_error": True}), "other"),
        # A script that prints its error and exits with 0.
        (shell("python a.py", TRACEBACK + "KeyError: 1", 0), "check_failed"),
        (shell("cd a && node a.js", "got 3\nFAILURE: expected 4", 0), "check_failed"),
        (shell("python a.py", "Error: first try\nSaved", 0), "ok"),
        (shell("./last-log-line", "Error: disk full", 0), "ok"),
        (shell("node -e 'console.log(f())'", "got 3\nFAILURE: expected 4", 0), "check_failed"),
        (shell("python login.py", "got 3\nFAILURE: expected 4", 0), "check_failed"),
        # The error is only the last line of what was read.
        (shell("tail out.txt && python quiet.py", "up\nERROR: disk full", 0), "ok"),
        (shell("python show_logs.py", "up\nERROR: disk full", 0), "ok"),
        (shell("python last.py /var/log/app", TRACEBACK + "KeyError: 1", 0), "ok"),
        (shell("python -c \"print(open('out.txt').read())\"", "up\nERROR: disk full", 0), "ok"),
        (shell("kubectl logs web | python pretty.py", "up\nERROR: disk full", 0), "ok"),
        (shell("git log -1 --format=%B", "Fix\nError: disk full", 0), "ok"),
        (("browser_console_messages", "[ERROR] Failed to load resource"), "ok"),
        (("type", "Input access denied into box 4", {"text": "access denied"}), "ok"),
        (("create", "Successfully created the page not found template"), "ok"),
        (shell("./a", "Segmentation fault (core dumped)"), "check_failed"),
        (shell("./a", "/usr/bin/env: 'node': No such file or directory", 127), "missing_dependency"),
        (shell("aws s3 ls", "Unable to locate credentials.", 253), "permission"),
    ],
)
def test_a_result_tells_the_outcome_and_the_cause(call, expected):
    assert called(*call) == expected


@pytest.mark.parametrize("language", LANGUAGES.values(), ids=LANGUAGES)
def test_plain_statements_are_read_in_each_language(language):
    said = language.denied, language.unavailable, language.pending, language.done, language.sent
    assert [called("ask", text) for text in said] == ["permission", "unavailable", "pending", "ok", "ok"]


def test_an_exit_code_outranks_the_status_which_outranks_the_text():
    assert called(*shell("make", "built", 0), error="odd") == "ok"
    assert called(*shell("grep x a", "", 1), error="Command failed") == "ok"
    assert called("save", "Saved.", error="connection refused") == "unavailable"
    assert annotated({**attributes("run", "Error: 2 skipped"), "process.exit.code": 0})["outcome"] == "ok"
    assert annotated({**attributes("run", None), "process.exit.code": 3})["outcome"] == "failed"


@pytest.mark.parametrize(("result", "error"), [(None, None), ("Ask again.", None), (None, "ToolError")])
def test_a_failure_that_only_the_inner_span_of_a_call_records_is_kept(result, error):
    script = Script()
    with (
        script.agent(),
        script.span("outer", attributes("get", result), error=error),
        script.span("inner", attributes("get", None), error="connection refused"),
    ):
        pass
    alone = annotated(attributes("get", None), "connection refused")
    assert ours(script.spans[1]) == alone
    assert alone["error.cause"] == "unavailable"


def test_a_pause_is_no_failure():
    assert "outcome" not in annotated(attributes("ask", None), "approve?", "GraphInterrupt")


@pytest.mark.parametrize(
    ("message", "error_type", "cause"),
    [
        ("context deadline exceeded", "APIError", "timeout"),
        ("prompt is too long: 210000 tokens", "BadRequestError", "context_overflow"),
        ("", "RateLimitError", "rate_limit"),
        ("", "529", "unavailable"),
    ],
)
def test_a_failed_model_call_has_a_cause(message, error_type, cause):
    found = annotated({"gen_ai.operation.name": "chat"}, message, error_type)
    assert found["error.cause"] == cause
    assert "outcome" not in found


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (
            ("get", "Error: order #W123 of 'Ann' not found"),
            ("get", "Error: order #X98765 of 'Bo Li' not found"),
        ),
        (
            ("get", "Error: no city Paris", {"city": "Paris"}),
            ("get", "Error: no city San José", {"city": "San José"}),
        ),
        (
            ("get", "Error: 10.0.0.1:80 is down (req_a1B2c3D4e5)"),
            ("get", "Error: 10.2.3.4:443 is down (req_ZZyyXXwwVV)"),
        ),
        (("get", {"ok": False, "city": "Paris"}), ("get", {"ok": False, "city": "Oslo"})),
        (("read", "文件不存在：/opt/a/b.yaml"), ("read", "文件不存在：notes.txt")),
        (
            shell("a", "bash: line 1: javac: command not found"),
            shell("b", "./b.sh: line 70: javac: command not found"),
        ),
        (
            shell("pytest", pytest_output("test_a", 3, 0.2), 1),
            shell("pytest -x", pytest_output("test_a", 3, 14.5), 1),
        ),
    ],
)
def test_one_error_has_one_fingerprint(one, other):
    assert fingerprint(*one) == fingerprint(*other)


def test_different_errors_have_different_fingerprints():
    outputs = [
        *(f"bash: {name}: command not found" for name in ("javac", "mvn")),
        *(f"{TRACEBACK}ModuleNotFoundError: No module named '{name}'" for name in ("scipy", "yaml")),
        *(pytest_output(name, got, 1) for name in ("test_a", "test_b") for got in (3, 5)),
        *(f"a.py:1:8: {rule}\nFound 1 error." for rule in ("F401 unused import", "E501 line too long")),
    ]
    calls = [shell("x", output, 1) for output in outputs] + [(tool, "Error: not found") for tool in "ab"]
    calls += [("a", f"ConnectionError('{message}')") for message in ("no route", "no certificate")]
    calls += [("a", f"Error code: 400 - {{'message': '{message}'}}") for message in ("no role", "no model")]
    assert len({fingerprint(*call) for call in calls}) == len(calls)


def test_a_fingerprint_is_the_same_in_another_process():
    call = shell("pytest", pytest_output("test_a", 3, 1), 1)
    program = (
        "from steadyspan.guard import steps\n"
        f"print(steps.tool_step(steps.standard(()), 'bash', {call[2]!r}, {call[1]!r}, None).fingerprint)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert f"{int(printed):016x}" == fingerprint(*call)


@pytest.mark.parametrize(
    ("result", "error", "is_generic"),
    [(None, "", True), (None, "ValueError", True), ("Exit code 2", None, True), (None, "no seats", False)],
)
def test_a_failure_without_a_message_is_flagged(result, error, is_generic):
    step = READER.read(RawSpan("step", "", attributes("book", result), (), error))
    assert (step.outcome, bool(step.flags & GENERIC_ERROR)) == (FAILED, is_generic)


def test_a_call_without_a_span_is_classified_and_its_message_can_be_shown():
    messages = [
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "1", "name": "get", "arguments": {}}]},
        {
            "role": "tool",
            "parts": [{"type": "tool_call_response", "id": "1", "response": "Error: no order 12"}],
        },
    ]
    span = RawSpan(
        "chat", "", {"gen_ai.operation.name": "chat", "gen_ai.input.messages": json.dumps(messages)}
    )
    (call,) = READER.read(span).inferred_calls
    assert f"{call.fingerprint:016x}" == fingerprint("get", "Error: no order 7")
    assert READER.error_messages(span) == {call.fingerprint: "no order <number>"}


def test_a_validators_message_is_told_from_a_persons():
    complaint = READER.classifier.complaint
    cause, number = complaint("Validation failed: field 'a' is empty")
    assert cause == "invalid_input"
    assert complaint("Validation failed: field 'b' is empty") == (cause, number)
    assert complaint("Please fix the validation error on the form.") is None


def test_users_can_add_rules_for_their_own_tools(tmp_path):
    table = tmp_path / "mine.yaml"
    table.write_text(
        "openings:\n- {tools: ^erp_, match: ['E\\d+ '], cause: rejected}\n- {outcome: pending, match: [HOLD]}"
    )
    assert called("erp_post", "E12 period closed") == "ok"
    assert called("erp_post", "E12 period closed", outcomes=[table]) == "rejected"
    assert called("route", "E12 towards Oslo", outcomes=[table]) == "ok"
    assert steps.tool_step(steps.standard((str(table),)), "a", {}, "HOLD", None).outcome == PENDING


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("lines: [{match: ['(']}]", "not a regular expression"),
        ("lines: [{match: ['a{99999999999}']}]", "not a regular expression"),
        ("lines: [{match: ['(?i)a']}]", "not a regular expression"),
        ("lines: [{match: [a], tools: 'a)|(b'}]", "not a regular expression"),
        (r"lines: [{match: ['(a)\\\1']}]", "back-reference"),
        ("masks: [{name: a, match: ['(a)?(?(1)b|c)']}]", "back-reference"),
        ("envelopes: [{match: ['(?P<code>1)?(?(code)b|c)']}]", "back-reference"),
        ("causes: [{cause: luck}]", "luck"),
        ("opening: []", "opening"),
        ("openings: [{match: ['(?P<a>x)', '(?P<a>y)']}]", "named group"),
        ("openings: [{match: ['x*']}]", "empty text"),
        ("openings: [{match: ['a)|(b']}]", "not a regular expression"),
        ("openings: [{match: ['(?P<code>x)', '(?P<code>y)']}]", "named group"),
        ("envelopes: [{match: ['RC=(?P<code>1) (ok|bad)']}]", "no group but"),
        ("causes: [{cause: timeout, phrases: ['']}]", "phrases"),
        ("failed_statuses: [NOK]", "failed_statuses"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, text, complaint):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(SettingsError, match=f"mine.yaml.*{complaint}"):
        Script(outcomes=[tmp_path / "mine.yaml"])
