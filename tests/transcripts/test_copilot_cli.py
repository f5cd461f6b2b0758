from transcripts.writers import CopilotCli


def test_a_sub_agent_belongs_to_the_call_that_started_it(save, counts, lineage):
    session = CopilotCli()
    session.user("Have it looked into.")
    session.reply("Asking.", [{"toolCallId": "c", "name": "task", "arguments": {}}])
    session.agent_id = "a"
    session.row("subagent.started", toolCallId="c", agentName="explore")
    session.healthy(turns=0)
    session.agent_id = None
    session.row("tool.execution_complete", toolCallId="c", success=True, result={"content": "Found."})
    session.turn("Done.", [])
    path = save(session.rows)
    assert counts(path) == [(3, 300, 15)]
    assert lineage(path) == ["copilot-cli", "copilot-cli > task > explore", "copilot-cli"]


def test_steering_and_compaction_stay_in_the_run(save, counts, spans):
    session = CopilotCli().healthy(turns=0)
    session.user("Use the other depot.", delivery="steering")
    used = {"inputTokens": 7, "outputTokens": 1}
    session.row("session.compaction_complete", success=True, compactionTokensUsed=used)
    session.turn("I will.", [])
    path = save(session.rows)
    assert counts(path) == [(3, 207, 11)]
    assert spans(path, "chat")[-1].attributes["gen_ai.conversation.compacted"]


def test_errors_of_tools_and_of_the_api_are_failures(save, spans):
    session = CopilotCli()
    session.user("Read it.")
    session.reply("", [{"toolCallId": "c", "name": "view", "arguments": {}}])
    session.row("tool.execution_complete", toolCallId="c", success=False, error={"message": "No such path"})
    session.row("session.error", message="400 bad request")
    path = save(session.rows)
    (call,) = spans(path, "execute_tool")
    assert (call.error, call.attributes["gen_ai.tool.call.result"]) == ("", "No such path")
    assert spans(path, "invoke_agent")[0].error == "400 bad request"
