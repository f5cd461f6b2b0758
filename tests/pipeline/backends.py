"""Reads what came out of a pipeline: the file, the dashboard's panels in Prometheus, and Jaeger."""

import json
import re
import time
from collections import Counter
from urllib.parse import quote

import msgspec
import requests

from pipeline.programs import CONFIG

DASHBOARD = json.loads((CONFIG / "grafana/dashboard.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"]}


class SpanFile:
    """Follows a growing file of OTLP/JSON lines. `verdicts` are the attributes of each run's root.

    `calls` counts tool spans by service, tool and cause. Under the cause None are all of a tool's.
    """

    def __init__(self, path):
        self._path, self._offset, self.ids, self.verdicts = path, 0, set(), {}
        self.calls = Counter()

    def read(self):
        with self._path.open("rb") as file:
            file.seek(self._offset)
            while (line := file.readline()).endswith(b"\n"):
                self._offset += len(line)
                for resource in msgspec.json.decode(line)["resourceSpans"]:
                    for span in (span for scope in resource["scopeSpans"] for span in scope["spans"]):
                        self._add(span)
                        self._count(resource.get("resource", {}), span)
        return self

    def _add(self, span):
        self.ids.add(key := (span["traceId"], span["spanId"]))
        ours = {
            a["key"]: a["value"] for a in span.get("attributes", []) if a["key"].startswith("steadyspan.")
        }
        if ours.get("steadyspan.scope") == {"stringValue": "run"}:
            self.verdicts[key] = ours

    def _count(self, *holders):
        texts = {
            a["key"]: a["value"].get("stringValue") for one in holders for a in one.get("attributes", [])
        }
        if tool := texts.get("gen_ai.tool.name"):
            causes = {None, texts.get("steadyspan.error.cause")}
            self.calls.update((texts.get("service.name"), tool, cause) for cause in causes)


def get(url, **parameters):
    response = requests.get(url, parameters, timeout=120)
    assert response.ok, response.text
    return response.json()["data"]


class Dashboard:
    """Asks Prometheus what Grafana would, for the time from `start` to `end` in whole seconds."""

    def __init__(self, endpoint, start, end):
        self.api, self._start, self._end = f"http://{endpoint}/api/v1", start, end

    def ask(self, target, **filters):
        """Pairs of labels and value. A graph's points are added up."""
        values = dict.fromkeys(["service", "agent", "pattern", "tool"], ".*") | filters
        values |= {"__range": f"{self._end - self._start}s", "__interval": "1s"}
        query = re.sub(r"\$(\w+)", lambda variable: values[variable[1]], target["expr"])
        if target["instant"]:
            found = get(f"{self.api}/query", query=query, time=self._end)["result"]
            return [(series["metric"], float(series["value"][1])) for series in found]
        found = get(f"{self.api}/query_range", query=query, start=self._start + 1, end=self._end, step=1)
        return [(series["metric"], sum(float(v) for _, v in series["values"])) for series in found["result"]]

    def total(self, title, column=0, **filters):
        return sum(value for _, value in self.ask(PANELS[title]["targets"][column], **filters))

    def rows(self, title, column=0):
        """One query of a table, under the table's own column names."""
        names = PANELS[title]["transformations"][-1]["options"]["renameByName"]
        found = self.ask(PANELS[title]["targets"][column])
        return [({names[key]: text for key, text in labels.items()}, value) for labels, value in found]


class Jaeger:
    def __init__(self, endpoint):
        self._url = f"http://{endpoint}"

    def search(self, tags):
        """The ids of all traces with a span that matches `key=value ...`."""
        wanted = json.dumps(dict(tag.split("=") for tag in tags.split()))
        times = {"start": 1, "end": (int(time.time()) + 10**8) * 10**6}
        services = get(f"{self._url}/api/services")
        found = (
            get(f"{self._url}/api/traces", service=s, tags=wanted, limit=10_000, **times) for s in services
        )
        return {trace["traceID"].zfill(32) for traces in found for trace in traces}

    def follow(self, link, row):
        """The traces behind a table row's link. The search page hands its parameters to this API."""
        values = {"jaeger:raw": self._url, "__from": "1", "__to": f"{int(time.time()) + 10**8}000"}
        values |= {f"__data.fields.{name}:percentencode": quote(text, "") for name, text in row.items()}
        url = re.sub(r"\$\{(.+?)\}", lambda variable: values[variable[1]], link["url"])
        return {trace["traceID"].zfill(32) for trace in get(url.replace("/search?", "/api/traces?"), limit=3)}
