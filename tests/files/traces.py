"""OTLP/JSON as plain dictionaries, made from the demo's scripts under the real SDK."""

import json
from functools import cache

from steadyspan import Settings
from steadyspan.analysis import demo

PATTERNS = [script.__name__ for script in demo.SCRIPTS]


@cache
def _played(script):
    return demo.to_otlp(demo.play([script], Settings()))


def annotated_requests(scripts=demo.SCRIPTS):
    """With the attributes that the span processor wrote."""
    return [json.loads(_played(script)) for script in scripts]


def bare_requests(scripts=demo.SCRIPTS):
    requests = annotated_requests(scripts)
    for span in spans_of(requests):
        span["attributes"] = [
            pair for pair in span["attributes"] if not pair["key"].startswith("steadyspan.")
        ]
    return requests


def spans_of(requests):
    groups = (group for request in requests for group in request.get("resourceSpans", ()))
    return [span for group in groups for scope in group["scopeSpans"] for span in scope["spans"]]


def request_of(spans):
    resource = {"attributes": [pair("service.name", "steadyspan-demo")]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}


def pair(key, text):
    return {"key": key, "value": {"stringValue": text}}


def our_attributes(requests):
    return {
        span["spanId"]: {
            p["key"]: p["value"] for p in span["attributes"] if p["key"].startswith("steadyspan.")
        }
        for span in spans_of(requests)
    }


def rewritten(requests, old, new):
    return json.loads(json.dumps(requests).replace(old, json.dumps(new)[1:-1]))


def renumbered(request, trace_id):
    return rewritten(request, spans_of([request])[0]["traceId"], f"{trace_id:032x}")


def with_secret(requests, secret):
    """The secret goes into every message, argument, result and status message."""
    for span in spans_of(requests):
        for attribute in span["attributes"]:
            if attribute["key"].endswith(("messages", "arguments", "result")):
                text = attribute["value"]["stringValue"].replace('"content": "', f'"content": "{secret} ')
                attribute["value"]["stringValue"] = text if secret in text else f"{secret} {text}"
        if span.get("status", {}).get("message"):
            span["status"]["message"] += f" {secret}"
    return requests
