import pytest

from transcripts.writers import Codex, EarlyCodex


def ordered_id(number):
    return f"01a2d71d-0000-7000-8000-{number:012}"


def test_a_message_within_a_task_steers_it(save, counts, spans):
    session = Codex().healthy(turns=1)
    session.message("user", "Use the other depot.")
    session.turn("I will.", [])
    path = save(session.rows)
    assert counts(path) == [(3, 300, 15)]
    assert "other depot" in spans(path, "chat")[-1].attributes["gen_ai.input.messages"]


def test_a_message_that_codex_marks_as_its_own_is_no_request(save, counts):
    session = Codex().healthy(turns=1)
    session.row("event_msg", type="task_started", turn_id=session.new_id())
    origin = {"content_item_kinds": ["goals.continuation"]}
    session.message("user", "Keep working.", internal_chat_message_metadata_passthrough=origin)
    session.turn("I will.", [])
    assert counts(save(session.rows)) == [(3, 300, 15)]


def test_a_task_that_ends_in_an_error_has_failed(save, report):
    session = Codex().healthy(turns=1)
    session.row("event_msg", type="task_complete", error={"message": "429 Too Many Requests"})
    assert [(run["turns"], run["failed"]) for run in report(save(session.rows))["runs"]] == [(3, True)]


def test_a_patch_that_was_declined_has_failed(save, spans):
    session = Codex()
    session.user("Fix it.")
    session.row("response_item", type="custom_tool_call", name="apply_patch", call_id="c", input="*** Begin")
    session.row(
        "event_msg", type="item_completed", item={"type": "FileChange", "id": "c", "status": "declined"}
    )
    session.row("response_item", type="custom_tool_call_output", call_id="c", output="patch rejected by user")
    (call,) = spans(save(session.rows), "execute_tool")
    assert (call.error, call.attributes["gen_ai.tool.call.arguments"]) == ("", "*** Begin")


@pytest.mark.parametrize("kind", [Codex, EarlyCodex])
def test_a_fork_counts_only_what_it_adds(kind, save, counts, tmp_path):
    ids = (ordered_id(number) for number in range(1, 1000))
    kind = type("Ordered", (kind,), {"new_id": lambda self: next(ids)})
    original = kind().storm()
    fork = kind()
    fork.seconds, fork.total = 1000, original.total
    copied = fork.now()
    fork.rows[1:] = [row | {"timestamp": copied} for row in original.rows]
    save(original.rows, "a.jsonl")
    save(fork.healthy().rows, "b.jsonl")
    assert counts(tmp_path) == [(11, 1100, 55), (4, 400, 20)]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_sessions_may_be_joined_in_any_order(order, save, counts, spans):
    ids = (ordered_id(number) for number in range(1, 1000))
    kind = type("Ordered", (Codex,), {"new_id": lambda self: next(ids)})
    sessions = kind().storm(), kind().healthy(), kind().loop()
    path = save([row for at in order for row in sessions[at].rows])
    assert sorted(counts(path)) == [(4, 400, 20), (11, 1100, 55), (15, 1500, 75)]
    conversations = {root.attributes["gen_ai.conversation.id"] for root in spans(path, "invoke_agent")}
    assert conversations == {session.id for session in sessions}


def test_a_sub_agent_belongs_to_the_request_that_started_it(save, counts, lineage, tmp_path):
    session, sub_agent = Codex(), Codex(seed=1)
    session.user("Have it looked into.", turn_id=ordered_id(1))
    session.turn("Asking.", [])
    sub_agent.seconds = session.seconds
    sub_agent.rows[0]["payload"] |= {"parent_thread_id": session.id, "agent_role": "explorer"}
    sub_agent.user("Look.", root_turn_id=ordered_id(1))
    sub_agent.turn("Found.", [])
    session.seconds = sub_agent.seconds
    session.turn("Done.", [])
    save(sub_agent.rows, "a.jsonl")
    save(session.rows, "b.jsonl")
    assert counts(tmp_path) == [(3, 300, 15)]
    assert lineage(tmp_path) == ["codex", "codex > explorer", "codex"]


def test_an_event_of_another_kind_may_have_any_fields(save, counts):
    session = Codex().healthy(turns=0)
    session.row("event_msg", type="elicitation_request", id=7, info="text")
    assert counts(save(session.rows)) == [(1, 100, 5)]
