import json
import random
import re
import tracemalloc
from collections import Counter, defaultdict

import pytest
from markdown_it import MarkdownIt
from opentelemetry.trace import use_span

from files.recount import key_of, recount
from files.traces import renumbered, rewritten
from scripted import Agent, Call, Script
from steadyspan import Settings, analyze
from steadyspan.analysis.problems import table
from steadyspan.analysis.report.survey import Survey
from steadyspan.inputs.files import Inputs

NO_JAVAC = "/bin/bash: line 7: javac: command not found"
FAILING_TEST = "FAILED tests/test_cart.py::test_total - AssertionError: assert 3 == 4\n1 failed in 0.2s"
PRICES = {"gpt-4o": {"input": 10, "output": 20, "cache_read": 1}}

_chance = random.Random(0)


def prose(words, chance=_chance):
    return " ".join("".join(chance.choices("bcdfghklmnpqrstvz", k=6)) for _ in range(words))


def slow_page(chance=_chance):
    return f"TimeoutError: Timeout 500ms exceeded.\n\n{prose(300, chance)}"


def work(agent, turns, words=30, **model):
    for _ in range(turns):
        agent.call("read_page", {"name": prose(2)}, prose(words), **model)


def usage(read, cached=0, written=10):
    return {"usage": {"input_tokens": read, "output_tokens": written, "cache_read.input_tokens": cached}}


def only(script, kind, **options):
    return [problem for problem in analyze(script.spans, **options).problems if problem.kind == kind]


def javac_runs(capture="full", runs=3):
    script, agents = Script(capture), []
    for _ in range(runs):
        with script.agent() as agent:
            work(agent, 2)
            agent.call("bash", {"command": "javac Main.java"}, error=NO_JAVAC)
            work(agent, 2)
            agent.think("Done.")
        agents.append(agent)
    return script, agents


def assert_counts_agree(problems, counted):
    listed = defaultdict(Counter)
    for problem in problems:
        of_errors = "recovered_runs", "retried_runs", "retry_worked_runs"
        names = "runs", "calls", "tokens", *of_errors * (problem["kind"] == "error")
        listed[key_of(problem)].update({name: problem[name] or 0 for name in names})
    assert {key: +counts for key, counts in listed.items()} == {key: +counted[key] for key in listed}
    assert {key for key, counts in counted.items() if key[0] != "turn_cap" and counts["runs"] > 1} <= {
        *listed
    }


@pytest.mark.parametrize("seed", range(4))
def test_every_figure_equals_an_independent_count(seed, save, run, report):
    script, chance = Script("tools"), random.Random(seed)
    errors = [NO_JAVAC, FAILING_TEST, "429 Too Many Requests", "Order 1234 not found", slow_page(chance)]
    queries = [prose(3, chance) for _ in range(8)]

    def call():
        tool, luck = chance.choice(["bash", "lookup"]), chance.random()
        result = prose(chance.choice([20, 20, 20, 2000]), chance)
        return Call(
            tool, {"query": chance.choice(queries)}, result, chance.choice(errors) if luck < 0.2 else None
        )

    for number in range(30):
        with script.agent() as agent:
            last = 0
            for turn in range(14 if number % 3 == 0 else chance.randint(2, 10)):
                if chance.random() < 0.05:
                    agent.compact("So far, so good.", 900)
                is_storm = number % 6 == 0 and 2 < turn < 12
                calls = [Call("sql", "x", error="connection refused")] if is_storm else [call(), call()]
                cached, last = min(last, agent.context) * (chance.random() < 0.8), agent.context
                agent.turn(
                    *calls[: chance.randint(1, 2)], **usage(agent.context, cached, chance.randint(5, 9))
                )
    path = save(script.otlp())
    summary = report(path)["summary"]
    problems = summary["problems"]
    assert {one["kind"] for one in problems} == {"error", "stuck", "cache_miss", "large_result", "turn_cap"}
    assert_counts_agree(problems, recount(run("enrich", path).stdout.splitlines()))
    ranks = [problem["tokens"] * problem["runs"] / (problem["runs"] + 2) for problem in problems]
    assert ranks == sorted(ranks, reverse=True)
    assert (
        sum(problem["tokens"] for problem in problems) <= summary["input_tokens"] + summary["output_tokens"]
    )
    assert sum(problem["cost_usd"] or 0 for problem in problems) <= summary["cost_usd"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["runs/swebench-java", "runs/tau-airline", "recent/deepswe-codex-5.6", "recent/webarena"]
)
def test_figures_of_the_recorded_runs_equal_an_independent_count(name, data, run, report):
    path = data / f"{name}.jsonl.zst"
    counted = recount(run("enrich", path).stdout.split("\n")[:-1])
    assert_counts_agree(report(path)["summary"]["problems"], counted)


def test_a_missing_compiler_is_among_the_first_three_of_the_java_runs(data):
    problems = analyze(data / "runs" / "swebench-java.jsonl.zst", content=True).problems
    assert "javac: command not found" in [problem.message for problem in problems[:3]]


@pytest.mark.parametrize("capture", ["full", "tools", "messages"])
def test_an_error_counts_once_however_it_was_captured(capture):
    script, agents = javac_runs(capture)
    (problem,) = analyze(script.spans, content=True).problems
    assert (problem.tool, problem.cause, problem.runs, problem.calls) == ("bash", "missing_dependency", 3, 3)
    assert problem.tokens == sum(agent.tokens(3, 4) for agent in agents)
    assert (problem.message, problem.recovered_runs) == ("javac: command not found", 0)
    assert "Install" in problem.suggestion and problem.example_turn == 3


def test_an_error_without_a_message_is_not_passed_off_as_one_error():
    script = Script("none")
    with script.agent() as agent:
        for error in "disk full", "no such user":
            agent.call("bash", error=error, error_type="_OTHER")
    (problem,) = only(script, "error")
    assert "no message to tell its errors apart" in problem.title and "say why" in problem.suggestion


def test_a_check_is_charged_only_when_it_fails_again_and_listed_only_if_several_runs_share_it():
    script = Script()
    for failures, expected in (2, []), (1, [(2, 3, 2)]):
        with script.agent() as agent:
            for _ in range(failures):
                agent.call("bash", "pytest", error=FAILING_TEST, **usage(1000))
            agent.call("bash", "pytest", "1 passed")
        assert [(p.runs, p.calls, p.recovered_runs) for p in only(script, "error")] == expected
    assert only(script, "error")[0].tokens == 1010


def test_one_bad_run_does_not_outrank_a_widespread_error_of_nearly_its_size():
    script, _ = javac_runs(runs=10)
    (widespread,) = analyze(script.spans).problems
    with script.agent() as agent:
        for _ in range(2):
            agent.call("lookup", error="Order 1234 not found", **usage(widespread.tokens))
    first, second = analyze(script.spans).problems
    assert (first.runs, second.runs) == (10, 1) and first.tokens < second.tokens


@pytest.mark.parametrize(
    ("error", "targets", "charged"),
    [(slow_page(), "ab", 0), (slow_page(), "aa", 1), ("Timeout 500ms exceeded.", "ab", 2)],
    ids=["the agent goes on", "it clicks again", "nothing came back"],
)
def test_a_timeout_is_free_if_a_full_result_came_and_the_call_is_not_repeated(error, targets, charged):
    script = Script()
    with script.agent() as agent:
        for target in targets:
            agent.call("click", target, error=error, **usage(1000))
    (problem,) = only(script, "error")
    assert (problem.cause, problem.calls, problem.tokens) == ("timeout", 2, 1010 * charged)


def test_another_command_that_works_does_not_pass_for_a_way_past_a_missing_program():
    script = Script()
    for retry in {"error": NO_JAVAC}, {"result": "Compiled."}, None:
        with script.agent() as agent:
            agent.call("bash", "javac Main.java", error=NO_JAVAC)
            agent.call("bash", "ls", "Main.java")
            if retry:
                agent.call("bash", "javac Main.java", **retry)
    text = str(analyze(script.spans))
    assert "The same call was made again in 2 runs, and worked in 1." in text and "A later call" not in text


def test_failed_model_calls_and_refused_replies_are_errors():
    script = Script()
    for _ in range(2):
        with script.agent(task="Error: my build is broken. Please fix it.") as agent:
            agent.think(error="429 Too Many Requests")
            agent.think("Two things at once.", **usage(1000))
            agent.hear("Please always provide EXACTLY ONE action in triple backticks, found 2 actions.")
            work(agent, 1)
    refused, limited = only(script, "error")
    assert (refused.tool, refused.calls, refused.tokens) == (None, 2, 2020)
    assert "valid reply" in refused.suggestion
    assert (limited.cause, limited.calls, limited.recovered_runs) == ("rate_limit", 2, 2)


def test_a_stuck_runs_waste_is_not_charged_to_its_error_too(requests, save):
    found = analyze(save(requests[1:2]))
    stuck, error = found.problems
    assert (stuck.pattern, stuck.tool, stuck.tokens) == (
        "retry_storm",
        "run_sql",
        found.runs[0].wasted_tokens,
    )
    assert (error.fingerprint, error.calls, error.tokens, error.stuck_runs) == (stuck.fingerprint, 12, 0, 1)


@pytest.mark.parametrize(
    ("counts", "missed"),
    [
        ([(10_000, 0), (10_100, 10_000), (10_200, 1000)], [9100]),
        ([(10_000, 0), (10_100, 9000), (10_200, 9000)], []),  # A cache works in blocks.
        ([(10_000, 0), (10_100, 0), (10_200, 0)], []),  # The spans may not report the cache at all.
        ([(10_000, 0), (10_100, 10_000), (8000, 0)], []),  # The history was cut.
    ],
)
def test_a_cache_miss_is_claimed_only_where_the_counts_bear_it_out(counts, missed):
    script = Script()
    with script.agent() as agent:
        for read, cached in counts:
            work(agent, 1, **usage(read, cached))
    found = only(script, "cache_miss", prices=PRICES)
    assert [(p.tokens, p.cost_usd) for p in found] == [(n, pytest.approx(n * 9 / 1e6)) for n in missed]


@pytest.mark.parametrize(
    ("capture", "words", "inputs", "carried"),
    [
        ("full", [3000, 9, 9, 9], [1000, 6010, 6100, 6200], [10_000]),
        ("none", [3000, 9, 9, 9], [1000, 6010, 6100, 6200], [10_000]),
        ("full", [3000, 9, 9, 9], [1000, 6010, 6100, 1200], [5000]),
        ("full", [3000, 9, 9, 9], [1000, 6010, 1100, 1200], []),
        ("full", [3000, 3000, 3000, 9], [1000, 6010, 6100, 6200], []),  # Each page replaces the last.
        ("full", [3000] * 6, [1000, 6010, 9000, 6100, 6000, 6200], []),  # Though two in a row were larger.
        ("full", [9, 9, 9, 9], [1000, 6010, 6100, 6200], []),  # Something else made the context grow.
    ],
)
def test_a_large_result_is_charged_for_as_long_as_it_is_carried(capture, words, inputs, carried):
    script = Script(capture)
    with script.agent() as agent:
        for size, read in zip(words, inputs, strict=True):
            work(agent, 1, size, **usage(read))
    found = only(script, "large_result", prices=PRICES)
    assert [(p.tokens, p.cost_usd) for p in found] == [(n, pytest.approx(n * 10 / 1e6)) for n in carried]


def test_instances_side_by_side_do_not_take_each_others_contexts():
    script, named = Script("none"), {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "worker"}
    with script.span("job"):
        spans = [script.start("invoke_agent worker", named) for _ in range(2)]
        for inputs in (3000, 30_000), (9010, 30_100), (9100, 30_200), (9200, 30_300):
            for span, read in zip(spans, inputs, strict=True):
                with use_span(span):
                    work(Agent(script, "Work."), 1, **usage(read))
        for span in spans:
            script.end(span)
    assert [(p.kind, p.calls, p.tokens) for p in analyze(script.spans).problems] == [
        ("large_result", 1, 12_000)
    ]


@pytest.mark.parametrize(
    ("lengths", "caps"),
    [
        ([3, 5, 6, 8, 9] + [10] * 6, [(10, 6)]),
        ([3, 5, 6, 8, 9, 13, 14] + [10] * 6, []),  # Runs do go on.
        ([3, 5, 8, 8, 9, 9, 9] + [10] * 6, []),  # A hump.
        ([4] + [10] * 6, []),  # A workflow.
        ([3, 5, 6, 8, 9] + [10] * 2, []),
    ],
)
def test_a_pile_of_runs_at_the_longest_length_is_a_cap(lengths, caps):
    script = Script("none")
    for length in lengths:
        with script.agent() as agent:
            work(agent, length)
    assert [(problem.turns, problem.runs) for problem in only(script, "turn_cap")] == caps


def test_a_cap_is_not_charged_for_runs_that_passed_all_the_same(save):
    script = Script("none")
    for length in [3, 5, 6] + [10] * 6:
        with script.agent() as agent:
            work(agent, length, **usage(1000))
    outcomes = ["pass"] * 5 + ["fail"] * 3  # The last run has no label.
    rows = zip([entry.trace_id for entry in analyze(script.spans).runs], outcomes, strict=False)
    labels = save("\n".join(["trace_id,outcome", *map(",".join, rows)]).encode(), "labels.csv")
    assert [(p.runs, p.tokens) for p in only(script, "turn_cap")] == [(6, 6 * 10_100)]
    assert [(p.runs, p.tokens) for p in only(script, "turn_cap", labels=labels)] == [(6, 4 * 10_100)]


def test_one_models_cap_shows_beside_another_models_longer_runs():
    script = Script("none")
    for model, lengths in ("small", [3, 5, 6] + [10] * 5), ("large", [10, 12, 15]):
        for length in lengths:
            with script.agent() as agent:
                work(agent, length, attributes={"gen_ai.request.model": model})
    assert [(p.turns, p.runs, p.model) for p in only(script, "turn_cap")] == [(10, 5, None)]


def test_a_total_cost_that_leaves_out_runs_is_marked():
    script = Script("none")
    for model, marked in ("gpt-4o", "$0.01\n"), ("home-made", "$0.01+\n"):
        with script.agent() as agent:
            work(agent, 1, attributes={"gen_ai.request.model": model}, **usage(1000))
        assert f"output tokens, {marked}" in str(analyze(script.spans, prices=PRICES))


def test_failure_rates_come_with_an_interval_and_only_from_known_outcomes(save, run):
    script, _ = javac_runs(runs=11)
    for _ in range(10):
        with script.agent() as agent:
            work(agent, 1)
    path = save(script.otlp())
    assert analyze(path).problems[0].failure_rate is None
    traces = [entry.trace_id for entry in analyze(path).runs][1:]
    rows = zip(traces, ["fail"] * 9 + ["pass"] + ["fail"] * 3 + ["pass"] * 7, strict=True)
    labels = save("\n".join(["trace_id,outcome", *map(",".join, rows)]).encode(), "labels.csv")
    (problem,) = analyze(path, labels=labels).problems
    assert (problem.runs, problem.failure_rate, problem.failure_rate_without) == (11, 0.9, 0.3)
    # Wilson's intervals are 0.5958 to 0.9821, and 0.1078 to 0.6032.
    assert (problem.failure_gap_low, problem.failure_gap_high) == (0.1705, 0.809)
    assert (
        "90% of runs with it failed, and 30% of the others." in run("report", path, "--labels", labels).stdout
    )


def test_the_example_opens_and_the_dates_are_the_spans_own(save, run):
    script, _ = javac_runs()
    path, failed = save(script.otlp()), [span for span in script.spans if span.name == "execute_tool bash"]
    (problem,) = analyze(path).problems
    places = [(f"{span.context.trace_id:032x}", f"{span.context.span_id:016x}") for span in failed]
    assert (problem.example.trace_id, problem.example.span_id) in places and problem.example.turn == 3
    seen = [problem.first_seen.timestamp(), problem.last_seen.timestamp()]
    assert seen == [failed[0].end_time // 10**9, failed[-1].end_time // 10**9]
    (command,) = re.findall(r"steadyspan (explain .*)", run("report", path).stdout)
    assert problem.example.trace_id in run(*command.split()).stdout


@pytest.mark.parametrize("form", ["text", "markdown", "json"])
def test_a_message_is_shown_only_with_content(form, save, run):
    command = "report", save(javac_runs()[0].otlp()), "--format", form
    bare, full = run(*command).stdout, run(*command, "--content").stdout
    assert "javac" not in bare and '"message"' not in bare and "javac: command not found" in full
    assert form == "json" or ("--content` would" in bare and "--content` would" not in full)


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x>",
        "[a](http://b.example)",
        "@team",
        "#12",
        "``a`",
        "`",
        "**a**",
        "a|b",
        "$a$",
        "\x1b[2J",
        "a\n# b",
    ],
)
def test_names_and_messages_stay_text(text, save, run):
    script = Script()
    with script.agent() as agent:
        for _ in range(2):
            agent.call("TOOL", error="broken MESSAGE here")
    path = save(rewritten(rewritten([json.loads(script.otlp())], "TOOL", text), "MESSAGE", text))
    (problem,) = analyze(path, content=True).problems
    assert "\x1b" not in run("report", path, "--content").stdout
    markdown = run("report", path, "--content", "--format", "markdown").stdout
    blocks = MarkdownIt().enable("table").parse(markdown)
    pieces = [piece for block in blocks for piece in block.children or ()]
    assert {piece.type for piece in pieces} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert [piece.type for piece in pieces].count("strong_open") == 1
    assert [block.type for block in blocks].count("heading_open") == 2
    assert not any(
        re.search("[@#|\x1b]|<img|http", piece.content) for piece in pieces if piece.type == "text"
    )
    shown = "".join(piece.content for piece in pieces)
    assert not text.isprintable() or (problem.title in shown and problem.message in shown)


def test_many_distinct_errors_take_no_more_memory_and_stay_exact(save, monkeypatch):
    monkeypatch.setattr(table, "MAX_LISTED", 5)
    script = Script("tools")
    with script.agent() as agent:
        for name in "xxx", "yyy", "zzz":
            agent.turn(*[Call("lookup", error=f"the {name} ledger UNIQUE is closed")] * 2)
        agent.call("bash", error=NO_JAVAC)
    request = json.loads(script.otlp())

    def held(runs):
        path = save([rewritten(renumbered(request, n + 1), "UNIQUE", prose(1)) for n in range(runs)])
        survey = Survey(Inputs([path]), Settings.load(prices=PRICES), {})
        tracemalloc.start()
        (last,) = [tracemalloc.take_snapshot() for count, _ in enumerate(survey, 1) if count == runs]
        tracemalloc.stop()
        summary = survey.summary
        assert (summary.problem_count, len(summary.problems)) == (3 * runs + 1, 5)
        assert (summary.problems[0].calls, summary.problems[0].tokens) == (runs, runs * agent.tokens(4))
        return sum(one.size for one in last.filter_traces([tracemalloc.Filter(True, "*/analysis/*")]).traces)

    assert held(300) - held(30) < 50_000
