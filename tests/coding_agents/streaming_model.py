"""The scripted model, in the streaming protocols that coding agents speak."""

import json
from http.server import BaseHTTPRequestHandler

from scripted_model import ScriptedModel


class StreamingModel(ScriptedModel):
    """Speaks Anthropic's Messages, OpenAI's Responses and Chat Completions, and Gemini's API."""

    def __init__(self, script):
        super().__init__(script)
        self.RequestHandlerClass = Handler
        self.origin = self.url.removesuffix("/v1")


def anthropic_events(message):
    usage = message["usage"]
    cached = usage["input_tokens"] // 2  # Anthropic leaves these out of `input_tokens`.
    counts = {"input_tokens": usage["input_tokens"] - cached, "cache_read_input_tokens": cached}
    start = {"content": [], "stop_reason": None, "usage": counts | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | start}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = (
                {"input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(block["input"])},
            )
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": message["stop_reason"]}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": usage["output_tokens"]}}
    yield {"type": "message_stop"}


def responses_events(response):
    yield {"type": "response.created", "response": response | {"status": "in_progress", "output": []}}
    for index, item in enumerate(response["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": response}


def chat_events(completion):
    (choice,) = completion["choices"]
    delta = choice.pop("message")
    for index, call in enumerate(delta.get("tool_calls", ())):
        call["index"] = index
    yield completion | {"object": "chat.completion.chunk", "choices": [choice | {"delta": delta}]}


def gemini_events(completion):
    message, usage = completion["choices"][0]["message"], completion["usage"]
    parts = [{"text": message["content"]}]
    for call in (call["function"] for call in message.get("tool_calls", ())):
        parts.append({"functionCall": {"name": call["name"], "args": json.loads(call["arguments"])}})
    yield {
        "responseId": completion["id"],
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": usage["prompt_tokens"],
            "candidatesTokenCount": usage["completion_tokens"],
            "totalTokenCount": usage["total_tokens"],
        },
    }


PROTOCOLS = {
    "/messages": anthropic_events,
    "/responses": responses_events,
    "/chat/completions": chat_events,
    ":streamGenerateContent": gemini_events,
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request, path = (
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
            self.path.split("?")[0],
        )
        events = next((events for ending, events in PROTOCOLS.items() if path.endswith(ending)), None)
        if events is None:
            self.send_error(404)
            return
        stream = events(self.server.answer(path, {"model": "scripted"} | request))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in stream:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if events is chat_events:
            self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        """Stay quiet."""
