import pytest

from transcripts.writers import Atif


def delegating(**reference):
    trajectory = Atif()
    trajectory.user("Have it looked into.")
    trajectory.turn("Asking.", [("c", "delegate", "Found.", 0)])
    trajectory.rows[-1]["observation"]["results"][0]["subagent_trajectory_ref"] = [reference]
    trajectory.turn("Done.", [])
    return trajectory


@pytest.mark.parametrize("path", [None, "sub/helper.json", "/logs/agent/helper.json"])
def test_a_sub_agent_belongs_to_the_call_that_started_it(path, save, counts, lineage, tmp_path):
    helper = Atif().healthy(turns=0).content("helper", trajectory_id="h")
    if path:
        save(helper, path.removeprefix("/logs/agent/"))
        save(delegating(trajectory_path=path).content(), "trajectory.json")
    else:
        save(delegating(trajectory_id="h").content(subagent_trajectories=[helper]), "trajectory.json")
    assert counts(tmp_path) == [(3, 300, 15)]
    assert lineage(tmp_path) == ["analyst", "analyst > bash > helper", "analyst"]


def test_a_reference_cannot_lead_out_of_the_folder(save, counts):
    save(Atif().storm().content(), "other.json")
    assert counts(save(delegating(trajectory_path="../other.json").content(), "a/t.json")) == [(2, 200, 10)]


def test_a_continuation_is_the_same_run_and_its_copied_steps_count_once(save, counts, tmp_path):
    first, second = Atif().healthy(turns=1), Atif(seed=1)
    second.rows = [step | {"is_copied_context": True} for step in first.rows]
    second.healthy("Here is what was done so far.", turns=1)
    save(first.content(continued_trajectory_ref="t.cont-1.json"), "t.json")
    save(second.content(continued_trajectory_ref="t.json"), "t.cont-1.json")
    assert [turns for turns, *_ in counts(tmp_path / "t.json")] == [4]
    assert sum(turns for turns, *_ in counts(tmp_path)) == 4


def test_a_step_without_a_model_call_is_no_turn(save, counts, spans):
    trajectory = Atif().healthy(turns=2)
    trajectory.rows[2] |= {"llm_call_count": 0, "metrics": None}
    path = save(trajectory.content(), Atif.name)
    assert (counts(path), len(spans(path, "execute_tool"))) == ([(2, 200, 10)], 2)


def test_a_result_without_a_call_is_the_next_turns_input(save, spans):
    trajectory = Atif()
    trajectory.user("List the files.")
    trajectory.step("agent", "ls", observation={"results": [{"content": "north.txt"}]})
    trajectory.step("agent", "Done.")
    second = spans(save(trajectory.content(), Atif.name), "chat")[1]
    assert "north.txt" in second.attributes["gen_ai.input.messages"]


def test_harbors_error_flag_is_read(save, spans):
    trajectory = Atif().healthy(turns=2)
    trajectory.rows[1]["observation"]["results"][0]["extra"] = {"tool_result_is_error": True}
    assert [call.error for call in spans(save(trajectory.content(), Atif.name), "execute_tool")] == ["", None]


def test_sub_agents_nested_too_deeply_are_refused(save, run):
    trajectory = Atif().healthy(turns=0).content()
    for seed in range(40):
        trajectory = Atif(seed).healthy(turns=1).content(subagent_trajectories=[trajectory])
    assert "more than 32 deep" in run("report", save(trajectory, Atif.name), status=1).stderr
