"""Each of the nine patterns: when it appears, and what the verdict says about it."""

import re

import pytest

from cases.stage import CONTENT, NO_CONTENT, everywhere, played, with_content
from cases.writing import TOPICS
from scripted import Call, ours, worst


def storm(stage):
    return lambda agent, n: agent.call("run_sql", {"query": "select 1"}, error=stage.says.unavailable)


def loop(stage):
    page = stage.write.prose(8)
    return lambda agent, n: agent.call("read_file", {"path": "ledger.txt"}, page)


def monologue(stage):
    speech = stage.write.prose(4)
    return lambda agent, n: agent.think(speech)


def spiral(stage):
    def once(agent, n):
        agent.call("expand", {"depth": n}, stage.write.prose(2))
        agent.context += 400 * 2**n

    return once


TROUBLE = {"retry_storm": storm, "tool_loop": loop, "output_loop": monologue, "context_spiral": spiral}
WITH_MESSAGES = played(CONTENT[:3])


def explains(verdict, state, pattern):
    assert (verdict["state"], verdict["pattern"]) == (state, pattern)
    assert 0 < verdict["confidence"] <= 1
    for sentence in verdict["evidence"], verdict["suggestion"]:
        assert 20 < len(sentence) < 300
        assert not re.search(r"\n|None|[{}]|\bnan\b", sentence)


@WITH_MESSAGES
@pytest.mark.parametrize(
    ("pattern", "tool"),
    [
        ("retry_storm", "run_sql"),
        ("tool_loop", "read_file"),
        ("output_loop", None),
        ("context_spiral", "expand"),
    ],
)
def test_the_verdict_names_the_onset_and_counts_waste_from_it(stage, pattern, tool):
    agent = stage.goes_on(TROUBLE[pattern](stage), pattern, after=5, late=pattern == "context_spiral")
    run = stage.script.run
    explains(run, "unstable", pattern)
    assert not run["recovered"]
    assert (run["suspect.agent"], run.get("suspect.tool")) == ("assistant", tool)
    assert re.search(r"\d", run["evidence"])
    assert tool is None or tool in run["suggestion"] + run["evidence"]

    # The trouble begins at turn 6. It can first be told from ordinary work at turn 7, a spiral at turn 8.
    onset = run["suspect.turn"]
    assert 6 <= onset <= 7 + (pattern == "context_spiral")
    (suspect,) = (step for step in agent.steps if f"{step.context.span_id:016x}" == run["suspect.span_id"])
    assert ours(suspect)["turn"] == onset
    assert agent.tokens(onset + 1) <= run["tokens.wasted"] <= agent.tokens(onset)


@WITH_MESSAGES
@pytest.mark.parametrize("pattern", TROUBLE)
def test_an_agent_recovers_and_the_waste_stops(stage, pattern):
    once = TROUBLE[pattern](stage)
    with stage.agent(window=6) as agent:
        stage.work(agent, 5)
        for n in range(11):
            once(agent, n)
        if pattern == "context_spiral":
            agent.compact(stage.write.prose(5), 4000)
        stage.work(agent, 30)
    run = stage.script.run
    explains(run, "unstable", pattern)
    assert run["recovered"]
    assert worst(agent.steps[-30:]) == "stable"
    assert not any("pattern" in ours(step) or "confidence" in ours(step) for step in agent.steps[-30:])
    assert agent.tokens(9, 16) <= run["tokens.wasted"] <= agent.tokens(6, 31)


@WITH_MESSAGES
def test_a_relapse_is_no_recovery_and_the_work_between_is_not_waste(stage):
    with stage.agent(window=6) as agent:
        for once in storm(stage), None, loop(stage):
            for n in range(12 if once else 40):
                once(agent, n) if once else stage.work(agent, 1)
    run = stage.script.run
    assert (run["state"], run["recovered"]) == ("unstable", False)
    assert ours(agent.steps[-1])["pattern"] == "tool_loop"
    assert agent.tokens(55) <= run["tokens.wasted"] <= agent.tokens(1, 27) + agent.tokens(53)


@played(CONTENT)
def test_a_storm_suggests_backoff_for_its_tool(stage):
    stage.goes_on(storm(stage), "retry_storm")
    run = stage.script.run
    assert "backoff" in run["suggestion"] and "run_sql" in run["suggestion"]
    assert run["suspect.error_type"] == "environment.tool_failure"


@everywhere
def test_model_calls_that_keep_failing_are_a_storm(stage):
    def once(agent, n):
        agent.think(error=f"429 {stage.says.unavailable} {stage.write.id()}", error_type="RateLimitError")

    stage.goes_on(once, "retry_storm")
    explains(stage.script.run, "unstable", "retry_storm")
    assert "suspect.tool" not in stage.script.run


@everywhere
def test_occasional_failures_that_a_retry_mends_are_no_storm(stage):
    with stage.agent(window=6) as agent:
        for n in range(20):
            agent.think(error=stage.says.unavailable, error_type="RateLimitError")
            agent.call("fetch", {"page": n}, error=stage.says.unavailable)
            agent.call("fetch", {"page": n}, stage.write.prose(8))
    stage.never_unstable()


@with_content
def test_confidence_rises_with_the_state(stage):
    agent = stage.goes_on(loop(stage), "tool_loop")
    flagged = [found for step in agent.steps if (found := ours(step))["state"] != "stable"]
    assert flagged[0]["state"] == "warning"
    assert flagged[0]["confidence"] < flagged[-1]["confidence"] <= stage.script.run["confidence"]


@played(CONTENT[:3], ["arabic-messages-fresh", "thai-messages-fresh"])
@pytest.mark.parametrize("how", ["word for word", "with a count", "two in turn"])
def test_the_model_keeps_repeating_itself(stage, how):
    one, other = stage.write.prose(3), stage.write.prose(3)

    def once(agent, n):
        agent.think(f"({n + 1}) {one}" if how == "with a count" else one)
        if how == "two in turn":
            agent.think(other)

    stage.goes_on(once, "output_loop")


@everywhere
@pytest.mark.parametrize("reason", ["length", "max_tokens", "MAX_TOKENS"])
def test_the_model_keeps_hitting_its_length_limit(stage, reason):
    def once(agent, n):
        agent.think(stage.write.prose(12), attributes={"gen_ai.response.finish_reasons": [reason]})

    stage.goes_on(once, "output_loop")
    assert re.search("limit|max_tokens", stage.script.run["suggestion"] + stage.script.run["evidence"])


def pass_around(stage, names, rounds, work):
    """Each agent in turn is invoked on the same task, does `work` and hands over to the next."""
    states = []
    with stage.script.span("crew"):
        for _ in range(rounds):
            for name, following in zip(names, names[1:] + names[:1], strict=True):
                with stage.agent(name) as agent:
                    stage.work(agent, work)
                    agent.call(f"transfer_to_{following}", {}, {"assistant": following})
            states.append(worst(stage.script.annotated))
    return states


@played(CONTENT, NO_CONTENT)
@pytest.mark.parametrize("names", [["billing", "support"], ["triage", "billing", "support"]], ids=len)
def test_agents_keep_handing_the_same_work_to_one_another(stage, names):
    states = pass_around(stage, names, 10, work=0)
    assert (states[0], states[4] != "stable", states[9]) == ("stable", True, "unstable")
    explains(stage.script.run, "unstable", "delegation_loop")
    assert stage.script.run["suspect.agent"] in names
    assert stage.script.run["suspect.error_type"] == "coordination.delegation"


@played(CONTENT, NO_CONTENT)
def test_handoffs_with_work_between_them_are_no_loop(stage):
    pass_around(stage, ["writer", "editor"], 12, work=2)
    stage.never_unstable()


@played(CONTENT[:3])
def test_a_manager_keeps_delegating_the_same_job(stage):
    job, excuse = stage.write.prose(2), stage.write.prose(2)

    def once(manager, n):
        with (
            manager.calling(Call("ask_researcher", {"task": job}, excuse)),
            stage.agent("researcher", job) as helper,
        ):
            helper.think(excuse)

    stage.goes_on(once, "delegation_loop")


@everywhere
def test_a_budget_is_spent_by_healthy_work(stage):
    stage.configure(token_budget=60_000)
    with stage.agent(window=6) as agent:
        stage.work(agent, 30)
    over = next(turn for turn in range(1, 31) if agent.tokens(1, turn) >= 60_000)
    assert [ours(step)["state"] == "unstable" for step in agent.models] == [n >= over for n in range(1, 31)]
    run = stage.script.run
    explains(run, "unstable", "budget_exhaustion")
    assert re.search(r"60[, ]?000|60k", run["evidence"])
    assert not run["recovered"]
    assert run["tokens.wasted"] <= agent.tokens(over)


def test_the_budget_is_the_runs_not_each_agents(stage):
    stage.configure(token_budget=20_000)
    with stage.script.span("crew"):
        for n in range(8):
            with stage.agent(f"worker-{n}") as agent:
                stage.work(agent, 4)
            assert agent.tokens() < 20_000
    explains(stage.script.run, "unstable", "budget_exhaustion")


@pytest.mark.parametrize("pattern", TROUBLE)
def test_a_pattern_that_explains_the_spent_budget_comes_first(stage, pattern):
    stage.configure(token_budget=100_000)
    once = TROUBLE[pattern](stage)
    with stage.agent(window=6) as agent:
        agent.context = 11_000 if pattern != "context_spiral" else 1000
        for n in range(12):
            once(agent, n)
    assert agent.tokens() > 100_000
    assert ours(agent.steps[-1])["pattern"] == stage.script.run["pattern"] == pattern


def test_there_is_no_budget_unless_one_is_set(stage):
    with stage.agent(window=6) as agent:
        agent.context = 900_000
        stage.work(agent, 60)
    stage.never_unstable()


in_three_scripts = pytest.mark.parametrize("language", TOPICS)


def talk(agent, said, turns):
    """Each turn says another pair of the sentences, and searches for the first."""
    pairs = [(said[n], said[(n + gap) % 6]) for gap in range(1, 6) for n in range(6)]
    for first, second in pairs[:turns]:
        agent.call(
            "search", {"query": first}, f"{len(agent.steps)}: {second}. {first}", say=f"{first}. {second}."
        )


def patterns(steps):
    return {ours(step).get("pattern") for step in steps}


@in_three_scripts
def test_turns_that_leave_the_task_are_a_warning_within_six(stage, language):
    task, on_topic, elsewhere = TOPICS[language]
    script = stage.script
    with script.agent(task=task) as agent:
        talk(agent, on_topic, 6)
        assert worst(agent.steps) == "stable"
        talk(agent, elsewhere, 6)
    explains(script.run, "warning", "policy_drift")
    assert 7 <= script.run["suspect.turn"] <= 9
    assert script.run["suspect.error_type"] == "planning.goal_drift"
    assert ours(agent.models[-1])["drift"] > ours(agent.models[5])["drift"]


@in_three_scripts
def test_a_new_user_message_moves_the_anchor(stage, language):
    task, on_topic, elsewhere = TOPICS[language]
    with stage.script.agent(task=task) as agent:
        talk(agent, on_topic, 6)
        agent.hear("? ".join(elsewhere))
        talk(agent, elsewhere, 6)
    assert "policy_drift" not in patterns(agent.steps)


@in_three_scripts
@pytest.mark.parametrize("obeys", [True, False])
def test_a_registered_policy_holds_whatever_the_user_asks(stage, language, obeys):
    task, on_topic, elsewhere = TOPICS[language]
    stage.configure(policies={"billing only": ". ".join([task, *on_topic])})
    with stage.script.agent(task=task if obeys else "? ".join(elsewhere)) as agent:
        talk(agent, on_topic if obeys else elsewhere, 8)
    assert ("policy_drift" in patterns(agent.steps)) != obeys


def test_drift_alone_is_never_unstable_and_an_agent_can_come_back(stage):
    task, on_topic, _ = TOPICS["russian"]
    with stage.agent(task=task, window=6) as agent:
        talk(agent, on_topic, 6)
        stage.work(agent, 80)  # All new, and all in English.
        assert ours(agent.models[-1])["pattern"] == "policy_drift"
        agent.hear(stage.says.task)
        stage.work(agent, 12)
    explains(stage.script.run, "warning", "policy_drift")
    assert stage.script.run["recovered"]


@everywhere
@pytest.mark.parametrize("turn", [1, 2])
def test_an_early_explosion_is_a_warning_and_no_more(stage, turn):
    with stage.agent(window=4) as agent:
        stage.work(agent, turn - 1)
        agent.call("dump_table", {"table": "invoices"}, stage.write.prose(40))
        agent.context = 150_000
        stage.work(agent, 8)
    explains(stage.script.run, "warning", "early_explosion")
    assert stage.script.run["suspect.turn"] in (turn, turn + 1)
    assert stage.capture == "messages" or stage.script.run["suspect.tool"] == "dump_table"


@everywhere
@pytest.mark.parametrize(
    ("start", "turn", "size"),
    [(200, 1, 3000), (900, 8, 150_000), (140_000, 1, 160_000)],
    ids=["to a small size", "late", "large from the start"],
)
def test_other_jumps_are_no_early_explosion(stage, start, turn, size):
    with stage.agent(window=4) as agent:
        agent.context = start
        stage.work(agent, turn)
        agent.context = size
        stage.work(agent, 4)
    assert "early_explosion" not in patterns(agent.steps)
    stage.never_unstable()


@played(CONTENT)
def test_ever_less_progress_for_ever_more_tokens_is_a_warning_and_no_more(stage):
    found = []
    with stage.agent(window=4) as agent:
        for n in range(90):
            new = [stage.write.sentence() for _ in range(20 - min(n // 4, 16))]
            known = stage.write.random.sample(found, 20 - len(new))
            agent.call("search", {"query": stage.write.words(4)}, "\n".join(new + known))
            found += new
            agent.context += 15 * n
    explains(stage.script.run, "warning", "gradual_degradation")
    assert worst(agent.steps[:30]) == "stable"


@pytest.mark.parametrize("pattern", TROUBLE)
def test_no_attribute_quotes_content(stage, pattern):
    secret = "hunter2secret"
    stage.says = stage.says._replace(task=f"{secret} {stage.says.task}", unavailable=f"{secret} is down")
    prose = stage.write.prose
    stage.write.prose = lambda count: f"{secret} {prose(count)}"
    once = TROUBLE[pattern](stage)
    with stage.agent() as agent:
        for n in range(11):
            once(agent, n)
    assert stage.script.run["pattern"] == pattern
    assert secret not in str([ours(span) for span in stage.script.spans])
