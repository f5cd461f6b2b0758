from transcripts.writers import EarlyGeminiCli, GeminiCli


def test_a_history_that_is_written_again_begins_no_run(save, counts):
    session = GeminiCli().healthy(turns=1)
    session.rows.append({"$set": {"messages": [row for row in session.rows if "id" in row]}})
    for text in "<state_snapshot>So far</state_snapshot>", "Read the reports.":
        session.user(text)
        session.row("gemini", [{"text": "Got it."}], tokens=None)
    session.turn("Going on.", [])
    assert counts(save(session.rows)) == [(3, 300, 15)]


def test_a_session_that_was_moved_to_the_new_format_counts_once(save, counts, tmp_path):
    save(EarlyGeminiCli().healthy().content(), "session.json")
    save(GeminiCli().healthy().storm().content(), "session.jsonl")
    assert counts(tmp_path) == [(4, 400, 20), (11, 1100, 55)]


def test_errors_of_tools_and_of_the_api_are_failures(save, spans):
    session = GeminiCli()
    session.user("Read it.")
    result = [{"functionResponse": {"id": "c", "response": {"error": "File not found"}}}]
    session.row("gemini", "", model="m", toolCalls=[{"id": "c", "name": "read_file", "result": result}])
    session.row("error", "[API Error: quota exceeded]")
    path = save(session.rows)
    (call,) = spans(path, "execute_tool")
    assert (call.error, call.attributes["gen_ai.tool.call.result"]) == ("", "File not found")
    assert spans(path, "invoke_agent")[0].error == "[API Error: quota exceeded]"


def test_a_sub_agent_belongs_to_the_call_that_started_it(save, counts, lineage, tmp_path):
    session, sub_agent = GeminiCli(), GeminiCli(seed=1)
    session.user("Have it looked into.")
    call = {"name": "invoke_agent", "args": {"agent_name": "generalist"}, "agentId": sub_agent.id}
    session.turn("Asking.", [("c", "", "Found.", 0)], **call)
    sub_agent.seconds = session.seconds
    save(session.rows, f"chats/session-2026-05-01T00-00-{session.id[:8]}.jsonl")
    save(sub_agent.healthy(turns=0).rows, f"chats/{session.id}/{sub_agent.id}.jsonl")
    assert counts(tmp_path) == [(2, 200, 10)]
    assert lineage(tmp_path) == ["gemini-cli", "gemini-cli > invoke_agent > generalist"]
