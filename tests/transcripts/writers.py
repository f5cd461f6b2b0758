"""Writes sessions as each program does. Every reply has 100 input tokens, 60 of them cached, and 5 output."""

import json
import random
import uuid
from datetime import UTC, datetime, timedelta

ERROR = "cat: missing.txt: No such file or directory"


class Writer:
    name = "session.jsonl"
    has_tokens = True

    def __init__(self, seed=0):
        self.rows, self.seconds, self._random = [], 0, random.Random(seed)
        self.id = self.new_id()
        self.begin()

    def begin(self):
        pass

    def new_id(self):
        return str(uuid.UUID(int=self._random.getrandbits(128)))

    def now(self):
        self.seconds += 1
        return (datetime(2026, 5, 1, tzinfo=UTC) + timedelta(seconds=self.seconds)).isoformat()

    def content(self):
        return self.rows

    def work(self, request, steps):
        """A request, a turn for each list of (command, output, exit code), and an answer."""
        self.user(request)
        for commands in steps:
            self.turn("Let me look.", [(self.new_id(), *command) for command in commands])
        self.turn("That is all.", [])
        return self

    def healthy(self, request="Read the reports.", turns=3):
        words = "north south east west harbour airport river hill market bridge".split()  # noqa: SIM905
        return self.work(
            request, [[(f"cat {w}.txt", f"The {w} depot was on time.", 0)] for w in words[:turns]]
        )

    def storm(self, request="Read the missing report."):
        return self.work(request, [[("cat missing.txt", ERROR, 1)]] * 10)

    def loop(self, request="Read the same report."):
        return self.work(request, [[("cat north.txt", "42 late", 0)]] * 14)


class ClaudeCode(Writer):
    def row(self, kind, **fields):
        row = {
            "parentUuid": self.rows[-1].get("uuid") if self.rows else None,
            "type": kind,
            "uuid": self.new_id(),
        }
        self.rows.append(row | {"timestamp": self.now(), "sessionId": self.id} | fields)

    def user(self, content, **fields):
        self.row("user", message={"role": "user", "content": content}, **fields)

    def block(self, reply_id, block, **fields):
        usage = {"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
        message = {"id": reply_id, "role": "assistant", "model": "claude-sonnet-4-5", "content": [block]}
        self.row("assistant", message=message | {"usage": usage | {"output_tokens": 5}}, **fields)

    def use(self, reply_id, call_id, name="Bash", **arguments):
        self.block(reply_id, {"type": "tool_use", "id": call_id, "name": name, "input": arguments})

    def result(self, call_id, text, is_error=False):
        self.user([{"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": is_error}])

    def turn(self, text, calls):
        self.block(reply_id := self.new_id(), {"type": "text", "text": text})
        for call_id, command, *_ in calls:
            self.use(reply_id, call_id, command=command)
        for call_id, _, output, code in calls:
            self.result(call_id, f"Exit code {code}\n{output}" if code else output, bool(code))


class Codex(Writer):
    def begin(self):
        self.total = 0
        self.row("session_meta", id=self.id, model_provider="openai")
        self.row("turn_context", model="gpt-5.1")

    def row(self, kind, **payload):
        self.rows.append({"timestamp": self.now(), "type": kind, "payload": payload})

    def message(self, role, text, **fields):
        kind = "output_text" if role == "assistant" else "input_text"
        self.row("response_item", type="message", role=role, content=[{"type": kind, "text": text}], **fields)

    def user(self, text, **task):
        self.row("event_msg", type="task_started", **{"turn_id": self.new_id()} | task)
        self.message("user", "<environment_context>here</environment_context>")
        self.message("user", text)

    def count(self):
        usage = {"input_tokens": 100, "cached_input_tokens": 60, "output_tokens": 5}
        total = {key: count * self.total for key, count in usage.items()}
        self.row(
            "event_msg", type="token_count", info={"last_token_usage": usage, "total_token_usage": total}
        )
        return usage

    def items(self, text, calls):
        self.message("assistant", text)
        for call_id, command, *_ in calls:
            arguments = json.dumps({"cmd": command})
            self.row(
                "response_item", type="function_call", name="shell", call_id=call_id, arguments=arguments
            )

    def outputs(self, calls):
        for call_id, _, output, code in calls:
            head = f"Chunk ID: {self.new_id()[:6]}\nWall time: {self._random.random():.4f} seconds"
            text = f"{head}\nProcess exited with code {code}\nOutput:\n{output}"
            self.row("response_item", type="function_call_output", call_id=call_id, output=text)

    def turn(self, text, calls):
        self.total += 1
        self.items(text, calls)
        usage = {"input_tokens": 100, "cached_input_tokens": 60, "output_tokens": 5}
        self.row("token_usage_record", response_id=self.new_id(), usage=usage)
        self.outputs(calls)
        self.count()


class EarlyCodex(Codex):
    """It has no ids, gives the usage before the reply, and repeats it."""

    def user(self, text):
        self.message("user", text)

    def turn(self, text, calls):
        if self.total:
            self.count()
        self.total += 1
        self.count()
        self.items(text, calls)
        self.outputs(calls)


class GeminiCli(Writer):
    def begin(self):
        self.rows.append({"sessionId": self.id, "projectHash": "0", "startTime": self.now()})

    def row(self, kind, content, **fields):
        self.rows.append(
            {"id": self.new_id(), "timestamp": self.now(), "type": kind, "content": content} | fields
        )

    def user(self, text):
        self.row("user", [{"text": text}])

    def turn(self, text, calls, **fields):
        tokens = {"input": 100, "output": 3, "thoughts": 2, "cached": 60}
        self.row("gemini", text, thoughts=[], tokens=tokens, model="gemini-2.5-pro")
        asked, done, reply = [], [], self.rows[-1]
        for call_id, command, output, code in calls:
            output = f"Output: {output}\n" + (f"Exit Code: {code}\n" if code else "")
            output += f"Process Group PGID: {self._random.randrange(30000)}"
            result = [{"functionResponse": {"id": call_id, "response": {"output": output}}}]
            asked.append({"id": call_id, "name": "run_shell_command", "args": {"command": command}} | fields)
            done.append(asked[-1] | {"status": "success", "result": result, "timestamp": self.now()})
        if calls:
            self.rows += (
                reply | {"toolCalls": asked},
                {"$set": {"lastUpdated": ""}},
                reply | {"toolCalls": done},
            )
            self.row("user", [call["result"][0] for call in done])


class EarlyGeminiCli(GeminiCli):
    name = "session.json"

    def content(self):
        return self.rows[0] | {
            "messages": list({row["id"]: row for row in self.rows if "id" in row}.values())
        }


class CopilotCli(Writer):
    agent_id = None

    def begin(self):
        self.row("session.start", sessionId=self.id, selectedModel="gpt-4o")

    def row(self, kind, **data):
        row = {"type": kind, "data": data, "id": self.new_id(), "timestamp": self.now(), "parentId": None}
        self.rows.append(row | {"agentId": self.agent_id})

    def user(self, text, **data):
        self.row("user.message", content=text, **data)

    def reply(self, text, requests):
        usage = {"inputTokens": 100, "outputTokens": 5, "cacheReadTokens": 60, "apiCallId": self.new_id()}
        self.row("session.usage_record", usage=usage)
        self.row("assistant.message", content=text, toolRequests=requests, apiCallId=usage["apiCallId"])

    def turn(self, text, calls):
        self.reply(
            text, [{"toolCallId": c[0], "name": "bash", "arguments": {"command": c[1]}} for c in calls]
        )
        for call_id, _, output, code in calls:
            result = {"content": f"{output}\n<shellId: {len(self.rows)} completed with exit code {code}>"}
            self.row("tool.execution_complete", toolCallId=call_id, success=True, result=result)


class Atif(Writer):
    name = "trajectory.json"

    def content(self, agent="analyst", **fields):
        head = {"schema_version": "ATIF-v1.7", "session_id": "s", "agent": {"name": agent, "model_name": "m"}}
        return head | {"steps": self.rows} | fields

    def step(self, source, message, **fields):
        self.rows.append({"step_id": len(self.rows) + 1, "source": source, "message": message} | fields)

    def user(self, text):
        self.step("user", text)

    def turn(self, text, calls):
        self.step(
            "agent",
            text,
            tool_calls=[
                {"tool_call_id": c[0], "function_name": "bash", "arguments": {"cmd": c[1]}} for c in calls
            ],
            observation={"results": [{"source_call_id": c[0], "content": _shell(*c[2:])} for c in calls]},
            metrics={"prompt_tokens": 100, "completion_tokens": 5, "cached_tokens": 60},
        )


class OpenAiChat(Writer):
    name, has_tokens = "messages.json", False

    def user(self, text):
        self.rows.append({"role": "user", "content": text})

    def turn(self, text, calls):
        functions = [(c[0], {"name": "bash", "arguments": json.dumps({"cmd": c[1]})}) for c in calls]
        asked = [{"id": call_id, "type": "function", "function": function} for call_id, function in functions]
        self.rows.append({"role": "assistant", "content": text, "tool_calls": asked})
        self.rows += [{"role": "tool", "tool_call_id": c[0], "content": _shell(*c[2:])} for c in calls]


class OpenAiResponses(OpenAiChat):
    def turn(self, text, calls):
        self.rows.append({"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]})
        self.rows.append(
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        )
        for call_id, command, *_ in calls:
            self.rows.append(
                {"type": "function_call", "call_id": call_id, "name": "bash", "arguments": command}
            )
        self.rows += [
            {"type": "function_call_output", "call_id": c[0], "output": _shell(*c[2:])} for c in calls
        ]


class Anthropic(OpenAiChat):
    def content(self):
        return {"model": "claude-sonnet-4-5", "system": "Be brief.", "messages": self.rows}

    def turn(self, text, calls):
        uses = [{"type": "tool_use", "id": c[0], "name": "bash", "input": {"cmd": c[1]}} for c in calls]
        self.rows.append({"role": "assistant", "content": [{"type": "text", "text": text}, *uses]})
        if calls:
            self.user(
                [
                    {"type": "tool_result", "tool_use_id": c[0], "content": c[2], "is_error": c[3] > 0}
                    for c in calls
                ]
            )


def _shell(output, code):
    return f"{output}\nExit code {code}"


LINES = ClaudeCode, Codex, EarlyCodex, GeminiCli, CopilotCli
WRITERS = *LINES, EarlyGeminiCli, Atif, OpenAiChat, OpenAiResponses, Anthropic
