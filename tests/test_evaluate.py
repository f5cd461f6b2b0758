"""`steadyspan eval` and `steadyspan calibrate`, on scripted runs whose right scores are known."""

import json
import random
import tomllib
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from cases.writing import Writer
from scripted import Script, worst
from steadyspan import Settings
from steadyspan.analysis.evaluation.labelled import Course
from steadyspan.analysis.evaluation.scores import score, token_cap, turn_cap
from steadyspan.analysis.labels import Label
from steadyspan.cli import main

SECRET = "hunter2secret"
WRITE = Writer()


def record(kind, turns, *, capture="tools", attributes=None, name="assistant"):
    """One run, in which every turn costs 1,000 tokens."""
    script, page = Script(capture), WRITE.prose(8) + SECRET
    with script.agent(name, WRITE.language.task, attributes=attributes) as agent:
        for _ in range(turns):
            result = {"work": WRITE.prose(8), "hidden storm": {"status": "error", "text": SECRET}}.get(
                kind, page
            )
            arguments = WRITE.words(3) if kind == "work" else "ledger"
            error = "connection refused" if kind == "storm" else None
            agent.call("read", arguments, result, error, usage={"input_tokens": 900, "output_tokens": 100})
    return SimpleNamespace(
        script=script, agent=agent, otlp=script.otlp(), trace=f"{agent.span.context.trace_id:032x}"
    )


class Folder:
    """Runs on disk with their labels, and the commands that read them."""

    def __init__(self, path):
        self.path, self.lines, self.rows = path, [], ["trace_id,outcome,set,task_id"]

    def add(self, run, outcome, group="", copies=1):
        for _ in range(copies):
            trace = f"{len(self.lines):08x}{run.trace[8:]}" if copies > 1 else run.trace
            self.lines.append(run.otlp.replace(run.trace.encode(), trace.encode()))
            if outcome:
                self.rows.append(f"{trace},{outcome},{group},")
        return run

    def run(self, command, *arguments, labels=True, status=0):
        (self.path / "runs.jsonl").write_bytes(b"".join(self.lines))
        (self.path / "labels.csv").write_text("\n".join(self.rows))
        source = ["--labels", self.path / "labels.csv"] if labels else []
        words = [command, self.path / "runs.jsonl", *source, *arguments]
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert SECRET not in result.output
        return result

    def scores(self, *arguments, **options):
        return json.loads(self.run("eval", "--format", "json", *arguments, **options).stdout)

    def counts(self, *arguments, level="unstable", **options):
        found = self.scores(*arguments, **options)["all"]["levels"][level]["score"]
        return parts(found)[:2]


def parts(found):
    return [share and (share["part"], share["whole"]) for share in found.values()]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def alarm_turn(run, state):
    return next(turn for turn in range(1, 99) if worst(run.agent.steps[: 2 * turn]) in (state, "unstable"))


@pytest.mark.parametrize("level", ["unstable", "warning"])
def test_the_three_measures_for_each_set_and_in_all(folder, level):
    for turns in 3, 5, 30:
        folder.add(record("work", turns), "success", "a")
    folder.add(record("storm", 12), "success", "b")
    stuck = folder.add(record("storm", 20), "failure", "a")
    folder.add(record("work", 40), "failure", "b")
    found, saved = folder.scores(), 1000 * (20 - alarm_turn(stuck, level))

    everything = found["all"]["levels"][level]
    assert parts(everything["score"]) == [(1, 4), (1, 2), (saved, 60_000)]
    assert parts(found["sets"]["a"]["levels"][level]["score"]) == [(0, 3), (1, 1), (saved, 20_000)]
    assert parts(found["sets"]["b"]["levels"][level]["score"]) == [(1, 1), (0, 1), (0, 40_000)]
    # One solved run may go over each cap, so the second longest sets it, and turn 13 raises the alarm.
    assert (everything["turn_cap"]["limit"], everything["token_cap"]["limit"]) == (12, 12_000)
    for cap in "turn_cap", "token_cap":
        assert parts(everything[cap]["score"]) == [(1, 4), (2, 2), (7000 + 27_000, 60_000)]


def test_a_set_is_one_set_however_it_is_typed(folder):
    for name in "Süd Ost", "SÜD OST", "su\u0308d\xa0ost", "süd  ost\u200b", "NA":
        folder.add(storm(1), "success", name, copies=2)
    assert {name: group["solved"] for name, group in folder.scores()["sets"].items()} == {
        "Süd Ost": 8,
        "NA": 2,
    }


def test_blame_is_scored_however_it_is_typed(folder):
    run = folder.add(record("storm", 12, name="night shift"), "failure")
    (theirs := folder.path / "theirs.csv").write_text(
        f"trace_id,agent,error_type\n{run.trace},night shift,environment.tool_failure"
    )
    folder.rows = ["TraceId,Outcome,Agent,ErrorType,SpanIds", f"{run.trace},0,Night\xa0Shift,Tool failure,NA"]
    found = folder.scores("--predictions", theirs)["blame"]["predictions"]["all"]
    assert (found["who"], found["type_macro_f1"], found["step"]) == (1, 1, None)


def test_the_text_has_every_section_and_keeps_names_as_text(folder):
    folder.add(record("work", 3), "success", "[red]a\x1b[2J")
    folder.add(record("storm", 12), "failure")
    folder.add(record("work", 2), None)
    folder.rows.append(f"{1:032x},success,,")
    text = folder.run("eval").stdout
    for expected in (
        "1 solved run and 1 failed",
        "1 run without a label",
        "the run of 1 label",
        r"[red]a\x1b[2J",
    ):
        assert expected in text
    for expected in "warning or worse", "cap of 3 turns", "stability alone", "Observed", "100.0% (2.5-100.0)":
        assert expected in text


def test_the_ablation_shows_what_needs_decimation(folder):
    folder.add(record("storm", 12), "failure")
    script, hits = Script("tools"), [WRITE.prose(3) for _ in range(8)]
    with script.agent() as agent:
        for _ in range(14):
            agent.call("search", WRITE.words(4), "\n".join(WRITE.random.sample(hits, 8)))
    folder.add(SimpleNamespace(otlp=script.otlp(), trace=f"{agent.span.context.trace_id:032x}"), "failure")
    assert [levels["unstable"]["caught"]["part"] for levels in folder.scores()["ablation"].values()] == [
        1,
        2,
        2,
    ]


@pytest.mark.parametrize("capture", ["tools", "full", "messages"])
def test_no_content_hides_all_that_only_content_shows(folder, capture):
    for kind in "loop", "hidden storm":
        folder.add(record(kind, 12, capture=capture), "failure")
    folder.add(record("storm", 12), "failure")
    assert folder.counts() == [None, (3, 3)]
    assert folder.counts("--no-content") == [None, (1, 3)]


def test_calibration_weighs_solved_and_failed_runs_alike(folder):
    stuck, calm = record("storm", 12), record("work", 1)
    for run, outcome, copies in (
        (stuck, "success", 2),
        (calm, "success", 18),
        (stuck, "failure", 2),
        (calm, "failure", 3),
    ):
        folder.add(run, outcome, copies=copies)
    (band,) = folder.scores()["calibration"]
    assert (band["solved"], band["failed"]) == (2, 2)
    assert band["observed"] == pytest.approx(0.4 / (0.4 + 0.1))
    assert band["low"] <= band["confidence"] == pytest.approx(stuck.script.run["confidence"])


@pytest.mark.parametrize(("solved", "failed"), [("Success", "FAILURE"), (True, False), (1, 0), (1.0, 0.0)])
def test_labels_from_a_root_attribute(folder, solved, failed):
    for kind, attributes in ("work", {"grade": solved}), ("storm", {"grade": failed}), ("storm", {}):
        folder.add(record(kind, 12, attributes=attributes), None)
    assert folder.counts("--label-attribute", "grade", labels=False) == [(0, 1), (1, 1)]


def test_labels_from_the_failure_attribute(folder):
    for kind, attributes in ("work", {"broke": False}), ("storm", {"broke": True}), ("work", {}):
        folder.add(record(kind, 12, attributes=attributes), None)
    assert folder.counts("--failure-attribute", "broke", labels=False) == [(0, 2), (1, 1)]


@pytest.mark.parametrize("command", ["eval", "calibrate"])
def test_missing_or_unusable_labels_are_named(folder, command):
    folder.add(record("work", 2, attributes={"grade": 0.7}), None)
    assert "--label-attribute" in folder.run(command, labels=False, status=2).stderr
    for attribute, cause in (
        ("grade", "'0.7' is neither success nor failure"),
        ("mark", "the attribute `mark`"),
    ):
        assert cause in folder.run(command, "--label-attribute", attribute, labels=False, status=1).stderr
    folder.rows.append(f"{1:032x},success,,")
    assert "has a label" in folder.run(command, status=1).stderr
    folder.lines.clear()
    assert "no agent runs" in folder.run(command, status=1).stderr


def test_a_bad_line_is_named_and_the_rest_is_scored(folder):
    folder.add(record("storm", 12), "failure")
    folder.lines.append(b'{"resourceSpans": [\n')
    result = folder.run("eval", status=1)
    assert "runs.jsonl:2" in result.stderr
    assert "0 solved runs and 1 failed" in result.stdout


def test_suspects_are_scored_when_the_labels_name_them(folder):
    run = folder.add(record("storm", 12, name="analyst"), "failure")
    (theirs := folder.path / "theirs.csv").write_text(f"trace_id,agent\n{run.trace},planner")
    assert "blame" not in folder.scores()
    assert "`agent`" in folder.run("eval", "--predictions", theirs, status=2).stderr
    folder.rows = ["trace_id,outcome,agent", f"{run.trace},failure,analyst"]
    found = folder.scores("--predictions", theirs)["blame"]
    assert (found["steadyspan"]["all"]["who"], found["predictions"]["all"]["who"]) == (1, 0)
    assert "Attributor" in folder.run("eval").stdout


def made_up(failed, turns=1, task=None):
    return Course(Label(failed, {"task_id": task} if task else {}), np.arange(turns + 1) * 10.0)


def test_intervals_cover_the_true_rate_and_widen_when_runs_share_tasks():
    chance, runs = np.random.default_rng(1), [made_up(True)] * 100
    shares = [score(runs, [1 if hit else None for hit in chance.random(100) < 0.3]).caught for _ in range(30)]
    assert sum(share.low <= 0.3 <= share.high for share in shares) >= 26
    alarms = [1] * 30 + [None] * 70
    apart = score(runs, alarms).caught
    together = score([made_up(True, task=f"task {n // 10}") for n in range(100)], alarms).caught
    assert apart.high - apart.low == pytest.approx(0.18, abs=0.03)
    assert together.high - together.low > 2.5 * (apart.high - apart.low)
    assert score([made_up(False)] * 100, [None] * 100).false_alarms.high == pytest.approx(0.036, abs=0.001)


@given(st.lists(st.integers(0, 30), min_size=1), st.integers(0, 10))
def test_a_cap_is_the_lowest_within_its_false_alarms(lengths, allowed):
    runs = [made_up(False, turns) for turns in lengths]
    by_turns, by_tokens = turn_cap(runs, allowed), token_cap(runs, allowed)
    assert sum(alarm is not None for alarm in by_turns.alarms) <= allowed
    assert by_turns.limit == 0 or sum(turns >= by_turns.limit for turns in lengths) > allowed
    assert by_tokens == (10 * by_turns.limit, by_turns.alarms)


@cache
def storm(turns, name="assistant"):
    return record("storm", turns, name=name)


def calibrated(folder, *arguments):
    file = folder.path / "steadyspan.toml"
    return folder.run("calibrate", "-o", file, *arguments).stderr, file


def test_calibrate_raises_a_threshold_until_solved_runs_pass(folder):
    folder.add(storm(1), "success", copies=25)
    folder.add(storm(11), "success", copies=6)
    folder.add(storm(30), "failure", copies=2)
    assert folder.counts() == [(6, 31), (2, 2)]
    said, file = calibrated(folder, "--false-alarms", "10%", "--false-warnings", "0.25")
    assert "Too few" not in said
    assert "false alarms 0.0%" in said
    assert folder.counts("--config", file) == [(0, 31), (2, 2)]
    fitted = Settings.load(file)
    assert fitted.warning_energy < Settings().warning_energy
    file.write_text(f"unstable_energy = {fitted.unstable_energy * 0.95}")
    assert folder.counts("--config", file)[0] == (6, 31)


def test_too_few_runs_are_named_and_never_lower_a_threshold(folder):
    folder.add(storm(1), "success", copies=20)
    result = folder.run("calibrate")
    assert "Too few runs for 1% false alarms on unstable: that takes 299 solved runs, not 20" in result.stderr
    assert "# Too few runs" in result.stdout
    assert Settings.load(**tomllib.loads(result.stdout)) == Settings()


def test_calibrate_keeps_other_settings_and_says_when_no_threshold_helps(folder):
    folder.add(storm(4, "night shift"), "success", copies=3)
    config = folder.path / "before.toml"
    config.write_text(
        'polling_tools = ["wait"]\nprices.m = {input = 1, output = 2}\n'
        '[agents."night shift"]\nwarning_energy = 9'
    )
    said, file = calibrated(folder, "--config", config, "--token-budget", "2000")
    assert "No unstable_energy reaches 1%: 3 solved runs of 3" in said
    before, after = Settings.load(config, token_budget=2000), Settings.load(file)
    assert (after.polling_tools, after.prices, after.token_budget) == (
        before.polling_tools,
        before.prices,
        2000,
    )
    assert after.for_agent("night shift").warning_energy == 9


def test_calibrate_adds_a_cap_where_long_runs_fail_calmly(folder):
    folder.add(record("work", 4), "success", copies=18)
    folder.add(record("work", 6), "success")
    folder.add(record("work", 7), "failure", copies=3)
    folder.add(record("work", 6), "failure")
    said, file = calibrated(folder)
    assert "turn_budget = 6." in said
    assert "expect about 5.0% false alarms" in said
    assert folder.counts("--config", file) == [(0, 19), (3, 4)]
    assert Settings.load(file).unstable_energy == Settings().unstable_energy
    assert Settings.load(calibrated(folder, "--no-caps")[1]) == Settings()
    folder.rows.pop(1)  # One solved run in 19 would pass a cap that rests on 18.
    assert Settings.load(calibrated(folder)[1]) == Settings()


def test_calibrate_gives_each_agent_its_own_cap(folder):
    for name, turns in ("brief", 2), ("thorough", 6):
        folder.add(record("work", turns, name=name), "success", copies=20)
        folder.add(record("work", turns + 2, name=name), "failure", copies=2)
    _, file = calibrated(folder, "--false-alarms", "5%")
    assert folder.counts("--config", file) == [(0, 40), (4, 4)]
    assert Settings.load(file).for_agent("brief").turn_budget == 2


@pytest.mark.parametrize("seed", range(6))
def test_calibrate_is_never_worse_than_a_cap_alone(folder, seed):
    chance = random.Random(seed)
    for _ in range(12):
        run = record(chance.choice(["work", "work", "storm"]), chance.randrange(1, 16))
        folder.add(run, "success", copies=chance.choice([2, 3]))
        folder.add(record("work", chance.randrange(1, 22)), "failure")
    _, file = calibrated(folder, "--false-alarms", "20%")
    found = folder.scores("--config", file)["all"]["levels"]["unstable"]
    assert found["score"]["false_alarms"]["value"] <= 0.2
    for cap in "turn_cap", "token_cap":
        assert found["score"]["caught"]["part"] >= found[cap]["score"]["caught"]["part"]


def test_stuck_labels_give_precision_recall_and_right_names(folder):
    rows = {
        "Stuck,failing,read": record("storm", 12),
        "stuck,tool_loop,": record("storm", 12),
        "stuck,,": record("storm", 12),
        "stuck,thrashing,read": (missed := record("work", 3)),
        "working,,": (flagged := record("storm", 12)),
        "WORKING,,": record("work", 3),
        ",,": record("storm", 12),
    }
    folder.rows = ["trace_id,Label,kind,tool", *(f"{run.trace},{row}" for row, run in rows.items())]
    folder.lines = [run.otlp for run in rows.values()]
    [(key, found)] = folder.scores().items()
    assert (key, parts(found["all"]["levels"]["unstable"])) == ("stuck", [(3, 4), (3, 4), (1, 2)])
    assert (found["missed"], found["false_alarms"]) == ([missed.trace], [flagged.trace])
    assert found["runs_without_label"] == 1
    assert "2 working runs and 4 stuck" in folder.run("eval").stdout
    folder.rows.append(f"{missed.trace},slow,,")
    assert "'slow' is neither stuck nor working" in folder.run("eval", status=1).stderr


@pytest.mark.parametrize(("label", "cause"), [("yes", "neither stuck nor working"), ("", "or `label`")])
def test_stuck_labels_that_cannot_be_read_are_not_taken_for_outcomes(folder, label, cause):
    folder.rows = ["trace_id,label", f"{folder.add(storm(1), None).trace},{label}"]
    assert cause in folder.run("eval", status=1).stderr


@pytest.mark.parametrize(("label", "is_scored"), [("stuck", True), ("billing", False)])
def test_one_file_may_hold_both_kinds_of_label(folder, label, is_scored):
    run = folder.add(record("storm", 12), None)
    folder.rows = ["trace_id,outcome,label", f"{run.trace},failure,{label}"]
    found = folder.scores()
    assert (found["all"]["failed"], "stuck" in found) == (1, is_scored)


@pytest.mark.parametrize("rate", ["1", "0", "nan", "half", "-1%"])
def test_calibrate_refuses_what_is_no_rate(folder, rate):
    assert "--false-alarms" in folder.run("calibrate", "--false-alarms", rate, status=2).stderr


def test_calibrate_needs_solved_runs_and_leaves_an_old_file_alone(folder):
    folder.add(storm(1), "failure")
    (file := folder.path / "steadyspan.toml").write_text("token_budget = 5")
    assert "none of the labelled runs is solved" in folder.run("calibrate", "-o", file, status=1).stderr
    assert file.read_text() == "token_budget = 5"
