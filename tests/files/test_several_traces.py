"""A run that lies in several traces counts once, and goes by any of their ids."""

import csv
import json

import pytest

from steadyspan.inputs.files import Inputs


@pytest.fixture
def storm(data):
    return data / "stacks" / "conversation" / "storm.jsonl.zst"


@pytest.fixture
def first(storm):
    return next(Inputs([storm]).spans()).trace_id.hex()


@pytest.mark.parametrize(("stack", "turns"), [("conversation", 40), ("celery", 15)])
def test_each_format_counts_it_once(stack, turns, data, run, report):
    path = data / "stacks" / stack / "storm.jsonl.zst"
    assert [(entry["pattern"], entry["turns"]) for entry in report(path)["runs"]] == [("retry_storm", turns)]
    assert run("report", path).stdout.startswith("1 run: 1 unstable")
    assert len([*csv.DictReader(run("report", path, "--format=csv").stdout.splitlines())]) == 1
    page = run("report", path, "--format=html", "--content").stdout
    embedded = json.loads(page.partition('id="data">')[2].partition("</script>")[0])
    assert len(embedded["rows"]) == 1 and "connection refused" in json.dumps(embedded["quoted"])
    assert all(span.trace_id.hex() in page for span in Inputs([path]).spans())


def test_explain_takes_any_of_its_traces(storm, run):
    whole = run("explain", storm, "--content").stdout
    assert "(the last of 20)" in whole and "onset at turn" in whole and "→" in whole
    for trace in {span.trace_id.hex() for span in Inputs([storm]).spans()}:
        assert run("explain", storm, "--content", "--trace", trace).stdout == whole


def test_eval_takes_a_label_on_any_of_its_traces(storm, first, save, run):
    labels = save(f"trace_id,outcome,agent\n{first},failure,support\n".encode(), "labels.csv")
    theirs = save(f"trace_id,agent\n{first},support\n".encode(), "theirs.csv")
    found = json.loads(
        run("eval", storm, "--labels", labels, "--predictions", theirs, "--format=json").stdout
    )
    assert (found["all"]["failed"], found["runs_without_label"], found["labels_without_run"]) == (1, 0, 0)
    assert [found["blame"][name]["all"]["who"] for name in ("steadyspan", "predictions")] == [1, 1]


def test_compare_takes_its_task_and_outcome_from_any_of_its_traces(storm, first, save, run):
    labels = save(f"trace_id,outcome,task_id\n{first},failure,orders\n".encode(), "labels.csv")
    found = json.loads(run("compare", storm, storm, "--labels", labels, "--format=json").stdout)
    assert (found["runs_a"], found["paired_tasks"], found["measures"][0]["name"]) == (1, 1, "success")
