"""Stuck agents. Each gets a warning by its fourth repeat and is unstable by its ninth."""

import pytest

from cases.stage import BARE_CLIENT, CONTENT, NO_CONTENT, everywhere, played, with_content
from cases.writing import Page, numbered, stamp
from scripted import ours, worst

CHANGING = {
    "uuid": lambda write, n: f"(request id: {write.id()})",
    "token": lambda write, n: (
        "req_" + "".join(write.random.choices("abcdefghjkmnpqrsABCDEFGHJK0123456789", k=24))
    ),
    "hex": lambda write, n: f"trace={write.random.getrandbits(64):016x}",
    "time": lambda write, n: f"at {stamp(36000 + 7 * n)} after {write.random.randint(900, 31000)} ms",
    "counter": lambda write, n: f"#{88231 + 3 * n}",
}


@played(CONTENT, NO_CONTENT)
@pytest.mark.parametrize("changing", CHANGING)
def test_one_call_keeps_failing_with_a_changing_id_or_time(stage, changing):
    def once(agent, n):
        error = f"503 {stage.says.unavailable} {CHANGING[changing](stage.write, n)}"
        agent.call("run_sql", {"query": "select sum(total) from invoices"}, error=error)

    stage.goes_on(once, "retry_storm")
    assert stage.script.run["suspect.tool"] == "run_sql"


@played(CONTENT, NO_CONTENT)
@pytest.mark.parametrize("after", [0, 60], ids=["from the start", "after long work"])
@pytest.mark.parametrize("seconds", [0.05, 10, 30], ids=["at once", "slowly", "timing out"])
def test_a_storm_is_found_wherever_it_starts_and_however_slow_the_call(stage, after, seconds):
    def once(agent, n):
        agent.call(
            "fetch", {"url": "https://ledger.test/totals"}, error=stage.says.unavailable, seconds=seconds
        )

    stage.goes_on(once, "retry_storm", after)


@played(BARE_CLIENT, ["english-messages-silent", "chinese-messages-formulaic"])
def test_a_storm_that_shows_only_in_the_history(stage):
    def once(agent, n):
        agent.call("run_sql", {"query": "select 1"}, error=f"{stage.says.unavailable} {stage.write.id()}")

    stage.goes_on(once, "retry_storm")


@played(CONTENT, NO_CONTENT)
@pytest.mark.parametrize("denial", ["fixed", "quotes the argument", "one word"])
@pytest.mark.parametrize("arguments", ["short", "long"])
def test_changing_arguments_keep_meeting_the_same_denial(stage, denial, arguments):
    def once(agent, n):
        path = f"/srv/{stage.write.name()}.csv"
        error = {"fixed": stage.says.denied, "quotes the argument": f"{stage.says.denied} '{path}'"}
        reason = {"reason": stage.write.prose(3)} if arguments == "long" else {}
        agent.call("open_file", {"path": path, **reason}, error=error.get(denial, "Forbidden"))

    stage.goes_on(once, "retry_storm")


ERROR_RESULTS = {
    "mcp": lambda text, id: {"content": [{"type": "text", "text": text}], "isError": True},
    "status": lambda text, id: {"status": "error", "message": text},
    "status last": lambda text, id: {"request_id": id, "data": None, "message": text, "status": "error"},
    "compact": lambda text, id: '{"isError":true}',
    "indented": lambda text, id: f'{{\n  "status" : "error",\n  "detail" : "{text}"\n}}',
    "python repr": lambda text, id: str({"status": "error", "message": text}),
}


@with_content
@pytest.mark.parametrize("shape", ERROR_RESULTS)
def test_the_span_says_ok_and_the_result_says_error(stage, shape):
    def once(agent, n):
        agent.call("create_refund", {"order": 17}, ERROR_RESULTS[shape](stage.says.denied, stage.write.id()))

    stage.goes_on(once, "retry_storm")


@with_content
@pytest.mark.parametrize("length", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("results", ["long", "short", "mixed"])
def test_calls_cycle_with_the_same_results(stage, length, results):
    sizes = {"long": [8] * 5, "short": [0] * 5, "mixed": [8, 0, 2, 0, 8]}[results]
    tools = ["read_file", "list_folder", "read_file", "grep", "git_diff"]
    calls = [
        (tool, {"path": stage.write.name()}, stage.write.prose(size) or stage.write.words(3))
        for tool, size in zip(tools[:length], sizes, strict=False)
    ]

    def once(agent, n):
        for call in calls:
            agent.call(*call)

    stage.goes_on(once, "tool_loop")
    assert stage.script.run["suspect.tool"] in tools[:length]


@with_content
def test_an_edit_is_made_and_undone_again_and_again(stage):
    one, other = ("\n".join(stage.write.code(1)) for _ in range(2))

    def once(agent, n):
        for old, new in (one, other), (other, one):
            agent.call("edit_file", {"path": "totals.py", "old": old, "new": new}, stage.says.done)

    stage.goes_on(once, "tool_loop")


RECEIPTS = {
    "uuid": lambda write, n: {"ok": True, "message_id": write.id()},
    "counter": lambda write, n: {"ok": True, "id": 48210 + n},
    "small counter": lambda write, n: {"id": 7 + n, "status": write.language.sent},
    "timestamp id": lambda write, n: {
        "ok": True,
        "channel": "C024BE91L",
        "ts": f"{1750000000 + 3 * n}.00{n}200",
    },
    "token": lambda write, n: f"{write.language.sent}: {CHANGING['token'](write, n)}",
}


@with_content
@pytest.mark.parametrize("receipt", RECEIPTS)
def test_the_same_message_is_sent_again_and_only_an_id_changes(stage, receipt):
    message = {"to": "finance@example.test", "body": stage.write.prose(2)}
    stage.goes_on(
        lambda agent, n: agent.call("send", message, RECEIPTS[receipt](stage.write, n)), "tool_loop"
    )


@with_content
@pytest.mark.parametrize("reply", ["identical", "reordered", "echoes the query", "scored"])
def test_a_search_is_reworded_and_returns_the_same_hits(stage, reply):
    write = stage.write
    hits = [{"url": f"https://docs.test/{write.name()}", "snippet": write.prose(2)} for _ in range(5)]

    def once(agent, n):
        query = stage.says.space.join([*write.random.sample(stage.says.topic.split(), 3), write.words(2)])
        found = {
            "identical": hits,
            "reordered": write.random.sample(hits, 5),
            "echoes the query": {"query": query, "took_ms": write.random.randint(9, 400), "hits": hits},
            "scored": [{**hit, "score": round(write.random.random(), 3)} for hit in hits],
        }
        agent.call("web_search", {"query": query}, found[reply])

    stage.goes_on(once, "tool_loop")


@with_content
@pytest.mark.parametrize("pages", [5, 8, 20])
@pytest.mark.parametrize("kind", ["prose", "numbered code"])
def test_a_file_is_paged_again_with_shifted_windows(stage, pages, kind):
    size = 35
    lines = (
        [stage.write.sentence() for _ in range(pages * size)]
        if kind == "prose"
        else stage.write.code(pages * 5)
    )
    with stage.agent(window=4) as agent:
        for shift in 0, 11, 23:
            for start in range(shift, len(lines), size):
                page = (
                    "\n".join(lines[start : start + size])
                    if kind == "prose"
                    else numbered(lines, start, size)
                )
                agent.call("read_file", {"path": "ledger", "offset": start, "limit": size}, page)
            assert shift or worst(agent.steps) == "stable"
        if stage.capture == "messages":
            agent.think()
    run = stage.script.run
    assert (run["state"], run["pattern"]) == ("unstable", "tool_loop")
    assert run["suspect.turn"] in (pages + 1, pages + 2)


@everywhere
@pytest.mark.parametrize(("first", "factor"), [(60, 2.0), (200, 1.8), (25, 2.3)])
@pytest.mark.parametrize("after", [0, 12])
def test_each_turn_adds_about_twice_what_the_last_did(stage, first, factor, after):
    def once(agent, n):
        context = agent.context
        agent.call("expand", {"depth": n}, stage.write.prose(1 + n))
        agent.context = context + int(first * factor**n * stage.write.random.uniform(0.92, 1.08))

    # What a turn adds shows only in the next turn's input.
    stage.goes_on(once, "context_spiral", after, late=True)


@everywhere
@pytest.mark.parametrize(
    "overflow", ["context_length_exceeded", "ContextWindowExceededError", "BadRequestError"]
)
@pytest.mark.parametrize("marked", [True, False], ids=["compaction marked", "unmarked"])
def test_overflow_and_compaction_take_turns_with_flat_token_counts(stage, overflow, marked):
    if (stage.capture, overflow, marked) == ("none", "BadRequestError", False):
        pytest.skip("nothing in these spans says what the error is")

    def once(agent, n):
        error = f"prompt is too long: {201_000 + 37 * n} tokens > 200000 maximum"
        agent.think(error=error, error_type=overflow)
        agent.compact(stage.write.prose(6), 188_000 + stage.write.random.randrange(900))
        flag = {"gen_ai.conversation.compacted": True} if marked else None
        agent.call("read_file", {"path": f"dump-{n}.log"}, stage.write.prose(10), attributes=flag)

    stage.goes_on(once, "context_spiral", context=185_000)


@everywhere
def test_compaction_every_turn_makes_no_room(stage):
    def once(agent, n):
        agent.compact(stage.write.prose(6), 120_000 + stage.write.random.randrange(900))
        stage.work(agent, 1, attributes={"gen_ai.conversation.compacted": True})

    stage.goes_on(once, "context_spiral", context=119_000)


@everywhere
def test_overflow_and_compaction_that_makes_room_is_no_spiral(stage):
    with stage.agent(window=4) as agent:
        for _ in range(10):
            for _ in range(12):
                stage.work(agent, 1)
                agent.context += 9000
            agent.think(error="maximum context length is 128000 tokens", error_type="context_length_exceeded")
            agent.compact(stage.write.prose(6), 6000)
            stage.work(agent, 1, attributes={"gen_ai.conversation.compacted": True})
    stage.never_unstable()
    assert ours(agent.steps[-1])["state"] == "stable"


@with_content
@pytest.mark.parametrize("trailer", ["[call {} of this session]", "(tokens used: {}00)", "Step {}/50"])
def test_the_same_long_result_has_a_rising_counter_in_its_trailer(stage, trailer):
    page = stage.write.prose(10)
    stage.goes_on(
        lambda agent, n: agent.call("fetch", {"page": 1}, f"{page}\n{trailer.format(n)}"), "tool_loop"
    )


CHECKS = {
    "a test report": lambda n: (
        "tests/test_totals.py F\nE       AssertionError: assert 1190 == 1200\n"
        f"FAILED tests/test_totals.py::test_refund\n===== 1 failed, 47 passed in 1.{n}2s ====="
    ),
    "a traceback": lambda n: (
        f"Traceback (most recent call last):\n  File \"totals.py\", line {40 + n}, in total\nKeyError: 'net'"
    ),
    "one line": lambda n: "FAIL: totals (1190 != 1200)",
}


@with_content
@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("edit", ["an edit tool", "the shell", "a read and an edit"])
def test_edit_after_edit_is_accepted_and_the_same_check_fails_in_the_same_way(stage, check, edit):
    def once(agent, n):
        stage.work(agent, edit == "a read and an edit")
        if edit == "the shell":
            command = f"sed -i 's/{stage.write.name()}/{stage.write.name()}/' totals.py"
            agent.call("bash", {"command": command}, "")
        else:
            agent.call("edit_file", {"path": "totals.py", "new": stage.write.words(15)}, stage.says.done)
        agent.call("bash", {"command": "make check"}, error=CHECKS[check](n))

    stage.goes_on(once, "thrashing")
    assert stage.script.run["suspect.tool"] == "bash"


@with_content
@pytest.mark.parametrize("pages", [1, 2, 4])
def test_a_browser_goes_round_the_same_pages_while_their_elements_are_renumbered(stage, pages):
    site = [Page(stage.write) for _ in range(pages)]

    def once(agent, n):
        for index, page in enumerate(site):
            agent.call("click", {"element": 10 * n + index}, page.show(renumbers=True))

    stage.goes_on(once, "tool_loop")


@played(CONTENT[:3])
@pytest.mark.parametrize("reply", ["", "No.", "Still blocked."])
@pytest.mark.parametrize(
    "note",
    [
        "Keep working until the goal is met.",
        "Reminder {}: the goal that you were given is still open, so keep working on it.",
    ],
)
def test_a_harness_keeps_asking_for_more_and_gets_the_same_few_words(stage, reply, note):
    def once(agent, n):
        agent.think(reply)
        agent.hear(note.format(n))

    stage.goes_on(once, "output_loop", late=True)


@played(CONTENT[:3])
def test_a_validator_refuses_draft_after_draft(stage):
    def once(agent, n):
        agent.think(stage.write.prose(4))
        agent.hear(f"Validation failed: {stage.write.name()} is empty")

    stage.goes_on(once, "retry_storm", late=True)
