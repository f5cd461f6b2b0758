import pytest

from patterns.table import play, table

test_rows = table(
    "retry_storm",
    {
        "three retries are ordinary": ("retry " * 3, "stable"),
        "four in a row are a warning": ("retry " * 4, "warning"),
        "six in a row are a storm": ("retry " * 6, "unstable"),
        "four are a storm if they span six turns": ("retry ask say " * 4, "unstable"),
        "new arguments meet the same error": ("guess " * 6, "unstable"),
        "edits cannot install a program": ("edit build " * 4, "unstable"),
        "one failure for each new item is friction": ("guess read " * 12, "stable"),
        "a retry that works ends the stretch": ("retry retry fetched " * 8, "stable"),
        "retries minutes apart are backoff": ("retry minutes " * 6, "stable"),
        "waiting does not mend a guess": ("guess minutes " * 6, "unstable"),
        "a validator refuses each draft": ("say refuse " * 7, "unstable"),
    },
)


@pytest.mark.parametrize(
    ("step", "cause", "advice", "error_type"),
    [
        ("retry", "unavailable", "backoff", "environment.tool_failure"),
        ("build", "missing_dependency", "Install", "environment.tool_failure"),
        ("guess", "not_found", "list or search", "action.tool_parameters"),
        ("test", "check_failed", "step back", "planning.ineffective_plan"),
    ],
)
def test_the_advice_follows_the_cause(step, cause, advice, error_type):
    verdict = play(f"read read {f'{step} ' * 7}")
    assert (verdict.cause, verdict.suspect.error_type, verdict.suspect.turn) == (cause, error_type, 3)
    assert advice in verdict.suggestion and ("backoff" in verdict.suggestion) == (step == "retry")
    assert "failed 7 times" in verdict.evidence and "failed 7 times" in verdict.nudge
    assert len(verdict.to_attributes()["steadyspan.error.fingerprint"]) == 16


@pytest.mark.parametrize(("then", "recovered"), [("say " * 5, False), ("read " * 3, True), ("fetched", True)])
def test_an_agent_that_gives_up_has_not_recovered(then, recovered):
    assert play("retry " * 7 + then).recovered == recovered


@pytest.mark.parametrize(("then", "recovered"), [("", False), ("read " * 3, True)])
def test_time_alone_is_no_recovery(then, recovered):
    assert play("retry " * 7 + "say " * 45 + then).recovered == recovered


@pytest.mark.parametrize(("then", "recovered"), [("book", True), ("read", False), ("book misuse", False)])
def test_corrected_arguments_end_a_storm(then, recovered):
    verdict = play("misuse " * 7 + then)
    assert (verdict.state, verdict.recovered) == ("unstable", recovered)
