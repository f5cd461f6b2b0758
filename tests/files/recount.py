"""Counts problems afresh from enriched OTLP/JSON, by the rules in charges.py, for runs of one agent.

It shares no code with the report. From steadyspan it takes only the attributes: what happened to each call,
and each run's verdict.
"""

import json
import re
from collections import Counter, defaultdict
from operator import itemgetter
from types import SimpleNamespace

OBSTACLES = ("missing_dependency", "permission")


def recount(lines):
    """Runs, calls and tokens by problem. `turn_cap` is there for every length of run."""
    traces, totals = defaultdict(list), defaultdict(Counter)
    for line in lines:
        for resource in json.loads(line)["resourceSpans"]:
            for span in (span for scope in resource["scopeSpans"] for span in scope["spans"]):
                values = {pair["key"]: next(iter(pair["value"].values())) for pair in span["attributes"]}
                told = values.get("gen_ai.tool.call.result") or span.get("status", {}).get("message", "")
                words = len(re.findall(r"[^\W_]+", told))
                traces[span["traceId"]].append({**values, "id": span["spanId"], "words": words})
    for spans in traces.values():
        for key, counts in _of_run(spans).items():
            totals[key].update(counts, runs=1)
    return totals


def key_of(problem):
    """The key in `recount` of a problem in a JSON report. Stuck runs are counted by pattern alone."""
    field = {"error": "fingerprint", "stuck": "pattern", "cache_miss": "model", "large_result": "tool"}
    return problem["kind"], problem[field.get(problem["kind"], "turns")]


def _of_run(spans):
    turns, found = [], defaultdict(Counter)
    for span in spans:
        if span["gen_ai.operation.name"] == "chat":
            names = "input_tokens", "output_tokens", "cache_read.input_tokens"
            read, written, cached = (int(span.get(f"gen_ai.usage.{name}", 0)) for name in names)
            turn = SimpleNamespace(span=span, read=read, tokens=read + written, cached=cached, calls=[])
            turns.append(turn)
        elif span["gen_ai.operation.name"] == "execute_tool":
            turns[-1].calls.append(span)
    (root,) = (span for span in spans if span.get("steadyspan.scope") == "run")
    taken = _stuck(root, turns, found) if root["steadyspan.state"] == "unstable" else set()
    _errors(turns, taken, found)
    _context(turns, taken, found)
    rest = sum(turn.tokens for turn in turns) - sum(counts["tokens"] for counts in found.values())
    found["turn_cap", len(turns)]["tokens"] = rest
    return found


def _stuck(root, turns, found):
    wasted = found["stuck", root["steadyspan.pattern"]]["tokens"] = int(root["steadyspan.tokens.wasted"])
    spans = [(at, span) for at, turn in enumerate(turns) for span in (turn.span, *turn.calls)]
    first = next(at for at, span in spans if span["id"] == root["steadyspan.suspect.span_id"])
    last = max(at for at, span in spans if span["steadyspan.state"] != "stable")
    while sum(turn.tokens for turn in turns[first : last + 1]) < wasted:
        first -= 1
    return set(range(first, last + 1))


def _errors(turns, taken, found):
    readers, stuck = {}, set(taken)
    for at, turn in enumerate(turns):
        for call in turn.calls:
            if call.get("steadyspan.outcome") != "failed":
                continue
            counts, cause = (
                found["error", call["steadyspan.error.fingerprint"]],
                call["steadyspan.error.cause"],
            )
            counts["calls"] += 1
            later = (other for after in turns[at + 1 :] for other in _clean(after, call["gen_ai.tool.name"]))
            counts["recovered_runs"] = int(any(later))
            again = [
                (n, one)
                for n, after in enumerate(turns[at + 1 :])
                for one in after.calls
                if _is_same(one, call)
            ]
            counts["retried_runs"] |= bool(again)
            outcomes = {one.get("steadyspan.outcome") for _, one in again}
            counts["retry_worked_runs"] |= bool(outcomes - {"failed", "pending"})
            has_served = cause == "timeout" and call["words"] > 200 and not any(n < 3 for n, _ in again)
            if (cause != "check_failed" or counts["calls"] > 1) and not has_served:
                counts["tokens"] += 0 if at in stuck else turn.tokens // len(turn.calls)
                taken.add(at)
            if cause in OBSTACLES and at + 1 < len(turns):
                readers.setdefault(at + 1, counts)
    for at, counts in readers.items():
        counts["tokens"] += 0 if at in taken else turns[at].tokens
        taken.add(at)


def _is_same(one, other):
    return all(one[name] == other[name] for name in ("gen_ai.tool.name", "gen_ai.tool.call.arguments"))


def _clean(turn, tool):
    """A turn's calls of a tool that worked, if none of them failed."""
    outcomes = [call.get("steadyspan.outcome") for call in turn.calls if call["gen_ai.tool.name"] == tool]
    return [] if "failed" in outcomes else [True for outcome in outcomes if outcome != "pending"]


def _context(turns, taken, found):
    words = itemgetter("words")

    def has_grown(at):
        return (
            at < len(turns)
            and turns[at].read - turns[at - 1].read >= sum(map(words, turns[at - 1].calls)) / 2
        )

    for at in filter(has_grown, range(1, len(turns))) if any(turn.cached for turn in turns) else ():
        missed = turns[at - 1].read - turns[at].cached
        if missed > 2048 and missed > turns[at - 1].read / 10:
            counts = found["cache_miss", turns[at].span["gen_ai.request.model"]]
            counts.update(calls=1, tokens=0 if at in taken else missed)
            taken.add(at)
    trims = sum(not has_grown(at) for at in range(1, len(turns)))
    if trims >= 2 and 4 * trims > len(turns) - 1:
        return
    for at, turn in enumerate(turns):
        if not (has_grown(at + 1) and has_grown(at + 2)) or "gen_ai.input.messages" in turns[at + 1].span:
            continue
        end = next(later for later in range(at + 2, len(turns) + 1) if not has_grown(later))
        growth, all_words = turns[at + 1].read - turn.tokens, sum(map(words, turn.calls))
        for call in turn.calls if 0 < growth <= 20 * all_words else ():
            if (size := growth * words(call) // all_words) > 2500:
                carriers = set(range(at + 2, end)) - taken
                found["large_result", call["gen_ai.tool.name"]].update(calls=1, tokens=size * len(carriers))
