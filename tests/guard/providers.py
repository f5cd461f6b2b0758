"""Seeded histories in each provider's form, and the rules by which that provider refuses a history.

A provider has `exchange`, which gives its reply to a prompt and what answers that, and `check`.
"""

from itertools import pairwise
from typing import ClassVar

from guard.agents import fresh


def words(random):
    return fresh(random.random(), random.randint(1, 60))


def blocks(message):
    return message["content"] if isinstance(message["content"], list) else []


def signature(history):
    return str(hash(repr(history)))


class Anthropic:
    task: ClassVar = {"role": "user", "content": "Fix the export."}

    def exchange(self, random, n, prompt):
        thinking = random.choice(
            [
                [],
                [{"type": "thinking", "thinking": words(random), "signature": signature(prompt)}],
                [{"type": "redacted_thinking", "data": signature(prompt)}],
            ]
        )
        text = {"type": "text", "text": words(random)}
        call = {"type": "tool_use", "id": f"c{n}", "name": "read", "input": {}}
        result = {"type": "tool_result", "tool_use_id": f"c{n}", "content": words(random)}
        served = {"type": "server_tool_use", "id": f"s{n}", "name": "code_execution", "input": {}}
        ran = {"type": "code_execution_tool_result", "tool_use_id": f"s{n}", "content": words(random)}
        from_code = {**call, "caller": {"type": "code_execution_20250825", "tool_id": f"s{n}"}}
        summary = {"type": "compaction", "content": words(random), "signature": "signed"}
        sides = random.choice(
            [
                [[call], [result]],
                [[text], [text]],
                [[summary, text], [text]],
                [[{"type": "compaction", "content": None}, text], [text]],
                [[served], None, [ran, text], [text]],
                [[served, call], [result], [ran, text], [text]],
                [[served, from_code], [result], [ran, text], [text]],
            ]
        )
        sides[0] = thinking + sides[0]
        return [
            {"role": ("assistant", "user")[i % 2], "content": side} for i, side in enumerate(sides) if side
        ]

    def check(self, history, whole):
        for index, message in enumerate(history):
            assert message["content"]
            for block in blocks(message):
                if "thinking" in block["type"]:
                    assert block.get("signature", block.get("data")) == signature(history[:index])
                if block["type"] == "tool_use":
                    assert blocks(history[index + 1])[0]["tool_use_id"] == block["id"]
            if message["role"] == "system":
                assert history[index - 1]["role"] != "assistant"
                assert all(after["role"] != "user" for after in history[index + 1 : index + 2])
        sent = [block for message in history for block in blocks(message)]
        assert {b["id"] for b in sent if "id" in b} == {b["tool_use_id"] for b in sent if "tool_use_id" in b}
        summaries = [b for m in whole for b in blocks(m) if b["type"] == "compaction" and b["content"]]
        assert all(summary in sent for summary in summaries[-1:])


class AnthropicWithReminders(Anthropic):
    def exchange(self, random, n, prompt):
        reminder = [{"role": "system", "content": "Be brief."}] * (n == 0 or random.random() < 0.3)
        return super().exchange(random, n, prompt) + reminder


class Responses:
    task = Anthropic.task

    def exchange(self, random, n, prompt):
        def item(kind, **fields):
            return {"type": kind, "id": f"{kind}{n}", "from_response": n, **fields}

        def output(kind, call_id):
            return {"type": f"{kind}_output", "call_id": call_id, "output": words(random)}

        reasoning, said = item("reasoning", summary=[]), item("message", role="assistant", content="Well.")
        user, tool = {"role": "user", "content": words(random)}, random.choice(["function", "shell", "clock"])
        call, result = item(f"{tool}_call", call_id=f"c{n}"), output(f"{tool}_call", f"c{n}")
        approval = {"approval_request_id": f"mcp_approval_request{n}"}
        waiting = [old["call_id"] for old in open_calls(prompt) if old.get("async")]
        late = [output("function_call", call_id) for call_id in waiting if random.random() < 0.3]
        return late + random.choice(
            [
                [reasoning, call, result],
                [reasoning, item("web_search_call"), said, user],
                [reasoning, call, user, result],
                [item("function_call", call_id=f"c{n}", arguments="{}", **{"async": True}), user],
                [{"type": "compaction", "encrypted_content": words(random)}, user],
                [{"type": "configuration_update", random.choice(["reasoning", "text"]): {"n": n}}, user],
                [
                    item("mcp_approval_request"),
                    user,
                    {"type": "mcp_approval_response", "approve": True, **approval},
                    user,
                    {"type": "mcp_call", "output": words(random), **approval},
                    user,
                ],
                [
                    reasoning,
                    item("tool_search_call", execution="server"),
                    item("tool_search_output", execution="server", tools=[]),
                    call,
                    result,
                ],
                [
                    item("program", call_id=f"p{n}"),
                    {**call, "caller": {"type": "program", "caller_id": f"p{n}"}},
                    result,
                    {"type": "program_output", "call_id": f"p{n}", "result": words(random)},
                    user,
                ],
            ]
        )

    def check(self, history, whole):
        def groups(items):
            """Items that stay or go together: those of a response, of a call and of an approval."""
            found = {}
            for item in items:
                for key in ("from_response", "call_id", "approval_request_id", "id"):
                    if key in item:
                        found.setdefault(item[key], []).append(item)
            return found

        everything = groups(whole)
        assert all(items == everything[key] for key, items in groups(history).items())
        assert open_calls(history) == open_calls(whole)
        for field in ("encrypted_content", "reasoning", "text"):
            assert all(item in history for item in [item for item in whole if field in item][-1:])


def open_calls(items):
    """The calls whose results are yet to come."""
    answered = {item.get("call_id") for item in items if item.get("type", "").endswith("_output")}
    return [item for item in items if "call_id" in item and item["call_id"] not in answered]


class Gemini:
    task: ClassVar = {"role": "user", "parts": [{"text": "Fix the export."}]}

    def exchange(self, random, n, prompt):
        call = {"function_call": {"name": "read", "args": {}}, "thought_signature": b"\xff"}
        result = {"function_response": {"name": "read", "response": {"text": words(random)}}}
        reply, answer = random.choice([(call, result), ({"text": words(random)}, {"text": words(random)})])
        return [{"role": "model", "parts": [reply]}, {"role": "user", "parts": [answer]}]

    def check(self, history, whole):
        assert all(message in whole for message in history)
        for one, other in pairwise(history):
            assert one["role"] != other["role"]
            assert ("function_call" in one["parts"][0]) == ("function_response" in other["parts"][0])


class Bedrock:
    task: ClassVar = {"role": "user", "content": [{"text": "Fix the export."}]}

    def exchange(self, random, n, prompt):
        thinking = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": signature(prompt)}}}
        call = {"toolUse": {"toolUseId": f"c{n}", "name": "read", "input": {}}}
        result = {"toolResult": {"toolUseId": f"c{n}", "content": [{"text": words(random)}]}}
        reply, answer = random.choice([(call, result), ({"text": words(random)}, {"text": words(random)})])
        return [{"role": "assistant", "content": [thinking, reply]}, {"role": "user", "content": [answer]}]

    def check(self, history, whole):
        for index, (one, other) in enumerate(pairwise(history)):
            assert one["role"] != other["role"]
            asked, answered = one["content"][-1].get("toolUse", {}), other["content"][0].get("toolResult", {})
            assert asked.get("toolUseId") == answered.get("toolUseId")
            if thinking := one["content"][0].get("reasoningContent"):
                assert thinking["reasoningText"]["signature"] == signature(history[:index])
