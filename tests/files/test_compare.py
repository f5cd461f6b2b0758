import json
import random
from types import SimpleNamespace

import pytest

from files.traces import pair, renumbered, spans_of
from scripted import Script
from steadyspan.analysis.problems.problem import Key
from steadyspan.analysis.report.compare import Trial, compare


def sample(chance, tasks=40, repeats=2, storms=0.1, spend=1.0, known=True):
    """Tasks differ far more than trials of one task do, as real ones tend to."""
    trials = []
    for task in range(tasks):
        own = random.Random(task if known else chance.random())
        size, ease = own.lognormvariate(10, 1), own.random()
        for _ in range(repeats if known else 1):
            stuck, tokens = chance.random() < storms, int(size * spend * chance.lognormvariate(0, 0.1))
            pattern = "retry_storm" if stuck else "tool_loop" if chance.random() < 0.02 else "healthy"
            name = str(task) if known else None
            trials.append(Trial(name, stuck, pattern, tokens, tokens * stuck, chance.random() < ease))
    return trials


def findings(comparison):
    return {measure.name: measure.finding for measure in comparison.measures}


@pytest.mark.parametrize("shape", [{}, {"known": False}, {"tasks": 6, "repeats": 1}])
def test_chance_is_seldom_called_a_difference(shape):
    chance = random.Random(0)
    results = [findings(compare(sample(chance, **shape), sample(chance, **shape))) for _ in range(40)]
    assert sum(not {"better", "worse"}.isdisjoint(result.values()) for result in results) <= 5


def test_pairing_finds_what_the_spread_of_tasks_would_hide():
    chance = random.Random(0)
    a, b = sample(chance), sample(chance, spend=0.8)
    assert findings(compare(a, b))["tokens"] == "better"
    unpaired = compare(*([trial._replace(task=None) for trial in side] for side in (a, b)))
    assert (findings(unpaired)["tokens"], unpaired.paired_tasks) == ("no clear change", 0)


def test_noise_comes_from_repeated_trials():
    chance = random.Random(0)
    reruns = [compare(sample(chance), sample(chance)).measures[0] for _ in range(40)]
    assert 34 <= sum(success.finding == "within noise" for success in reruns) <= 40
    spread = (sum(success.difference**2 for success in reruns) / 40) ** 0.5
    assert sum(success.noise for success in reruns) / 40 == pytest.approx(1.96 * spread, rel=0.3)
    assert compare(sample(chance, repeats=1), sample(chance, repeats=1)).measures[0].noise is None


def test_tasks_that_one_side_did_not_run_are_left_out():
    a = sample(random.Random(0))
    comparison = compare(a, [*a, Trial("new", True, "retry_storm", 10**9, 10**9, False)])
    assert (comparison.paired_tasks, comparison.runs_left_out) == (40, 1)
    assert {measure.difference for measure in comparison.measures} == {0}


def test_unknown_values_are_not_zeros():
    a = sample(random.Random(0))
    comparison = compare(a, [trial._replace(tokens=None, wasted_tokens=None, succeeded=None) for trial in a])
    assert not {"tokens", "wasted_tokens", "success"} & findings(comparison).keys()


@pytest.fixture
def side(save):
    def write(request, first, tasks=12):
        copies = [renumbered(request, first + task) for task in range(tasks)]
        for task, copy in enumerate(copies):
            spans_of([copy])[-1]["attributes"].append(pair("task", str(task)))
        return save(copies, f"{first}.jsonl")

    return write


@pytest.mark.parametrize(
    ("options", "needed"),
    [(["--task-attribute=task"], 6), (["--task-attribute=task", "--error-rate=0.01"], 8), ([], 4)],
)
def test_too_few_tasks_are_named_and_do_not_pass_the_gate(options, needed, requests, side, run):
    few = ["compare", side(requests[0], 100, needed - 1), side(requests[1], 200, needed - 1), *options]
    text, result = run(*few).stdout, json.loads(run(*few, "--format=json").stdout)
    assert "too few tasks" in text and "no clear change" not in text
    assert {measure["finding"] for measure in result["measures"]} == {"too few tasks"}
    for said in text, result["warnings"][0], run(*few, "--fail-on-regression", status=3).stderr:
        assert f"at least {needed} tasks" in said
    enough = side(requests[0], 100, needed), side(requests[1], 200, needed)
    assert "retry_storm" in run("compare", *enough, *options, "--fail-on-regression", status=1).stderr


def test_too_few_is_counted_in_tasks_and_for_each_measure():
    few = sample(random.Random(0), tasks=5, repeats=20)
    assert set(findings(compare(few, few)).values()) == {"too few tasks"}
    many = [t if int(t.task) < 3 else t._replace(tokens=None) for t in sample(random.Random(0))]
    assert [name for name, found in findings(compare(many, many)).items() if "few" in found] == ["tokens"]


def test_a_likely_regression_does_not_pass_in_silence(requests, side, run):
    good, bad = side(requests[0], 100, 6), side(requests[1], 200, 6)
    bad.write_text("".join([*bad.read_text().splitlines(True)[:5], good.read_text().splitlines(True)[5]]))
    result = run("compare", good, bad, "--task-attribute=task", "--fail-on-regression", status=3)
    assert "B looks worse on success, unstable, retry_storm" in result.stderr
    run("compare", good, bad, "--task-attribute=task", "--fail-on-regression", "--tolerance=9", status=3)


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("storms", [3, 4, 5])
def test_healthy_tasks_do_not_hide_those_that_got_worse(storms, paired):
    for tasks in 5, 6, 7, 10, 20, 200:
        chance = random.Random(tasks)
        a, b = ([t._replace(succeeded=True) for t in sample(chance, tasks, 1, 0, known=paired)] for _ in "ab")
        b[:storms] = [trial._replace(unstable=True) for trial in b[:storms]]
        assert findings(compare(a, b))["unstable"] in ("worse", "may be worse", "too few tasks")


@pytest.mark.parametrize("tasks", [2, 5, 6, 10, 40])
def test_an_interval_leaves_out_zero_only_beside_a_real_difference(tasks):
    chance = random.Random(0)
    for storms in 0.1, 0.5, 0.9:
        for found in compare(sample(chance, tasks, 1), sample(chance, tasks, 1, storms)).measures:
            assert (found.low <= 0 <= found.high) == (found.finding not in ("better", "worse"))
            assert not found.is_rate or -1 <= found.low <= found.high <= 1


@pytest.mark.parametrize(("in_a", "in_b"), [("Refund {}", "REFUND\xa0{}"), ("{}", "{}.0")])
def test_tasks_pair_however_they_are_typed(in_a, in_b, requests, side, save, run):
    arguments = []
    for first, name in (100, in_a), (200, in_b):
        rows = "".join(f"{first + n:032x},1,{name.format(n)}\n" for n in range(12))
        labels = save(f"trace_id,outcome,task_id\n{rows}".encode(), f"{first}.csv")
        arguments += side(requests[0], first), "--labels", labels
    assert "paired on 12 tasks" in run("compare", *arguments).stdout


def test_the_flag_fails_a_job_on_a_regression_only(requests, side, save, run):
    good, bad = side(requests[0], 100), side(requests[1], 200)
    assert "worse" in run("compare", good, bad).stdout
    assert "unstable, retry_storm" in run("compare", good, bad, "--fail-on-regression", status=1).stderr
    run("compare", good, good, "--fail-on-regression")
    # The healthy runs are longer, and that is all that is worse about them.
    assert "than A: tokens\n" in run("compare", bad, good, "--fail-on-regression", status=1).stderr
    run("compare", bad, good, "--fail-on-regression", "--tolerance", 9)
    assert "paired on 12 tasks" in run("compare", good, bad, "--task-attribute", "task").stdout
    rows = "".join(f"{first + n:032x},{n},{first == 200}\n" for first in (100, 200) for n in range(12))
    labels = save(f"trace_id,task_id,outcome\n{rows}".encode(), "labels.csv")
    result = json.loads(run("compare", good, bad, "--labels", labels, "--format", "json").stdout)
    assert (result["paired_tasks"], result["measures"][0]["finding"]) == (12, "better")


def test_an_empty_side_is_refused(requests, save, run):
    assert "no agent runs" in run("compare", save(requests), save([], "none.jsonl"), status=1).stderr


def with_errors(chance, rates, runs=60):
    """Runs that meet each error at its rate, and a problem for each error."""
    keys = [Key("error", tool=str(number)) for number in range(len(rates))]
    met = (
        frozenset(k for k, rate in zip(keys, rates, strict=True) if chance.random() < rate)
        for _ in range(runs)
    )
    return [Trial(None, False, "healthy", 1, 0, None, one) for one in met], [
        SimpleNamespace(key=k) for k in keys
    ]


def test_chance_is_seldom_called_a_change_in_a_problem():
    chance, rates, claimed = random.Random(0), [0.5, 0.2, 0.1] + [0.02] * 80, 0
    for _ in range(40):
        (a, problems), (b, _) = with_errors(chance, rates), with_errors(chance, rates)
        claimed += {change.finding for change in compare(a, b, problems=problems).problems} != {
            "no clear change"
        }
    assert claimed <= 4


def test_problems_are_new_worse_better_or_gone(save, run):
    def side(name, **runs_with):
        script = Script("tools")
        for number in range(40):
            with script.agent() as agent:
                agent.think()
                for tool in (tool for tool, runs in runs_with.items() if number < runs):
                    agent.call(tool, error="the ledger is \x1b[2J closed")
        return save(script.otlp(), name)

    a = side("a.jsonl", fixed=20, eased=36, grown=4, steady=20)
    b = side("b.jsonl", added=20, eased=4, grown=36, steady=22, rare=2)
    problems = json.loads(run("compare", a, b, "--format=json").stdout)["problems"]
    assert [(one["tool"], one["finding"], one["runs_a"], one["runs_b"]) for one in problems[:4]] == [
        ("added", "new", 0, 20),
        ("grown", "worse", 4, 36),
        ("eased", "better", 36, 4),
        ("fixed", "gone", 20, 0),
    ]
    assert {one["tool"]: one["finding"] for one in problems[4:]} == dict.fromkeys(
        ["steady", "rare"], "no clear change"
    )
    bare, full = run("compare", a, b).stdout, run("compare", a, b, "--content").stdout
    assert "new      0.0%  50.0%  added fails" in bare and "No clear change: 2 other problems" in bare
    assert "ledger" not in bare and "--content" in bare and "ledger" in full and "\x1b" not in full
