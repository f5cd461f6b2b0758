"""What each end must give for a case that has played, measured against the processor."""

from cases import ends
from scripted import ours

SHOWN = 4  # Of the spans on which an end differs, the last few are described.


def differences(stage):
    """For each end that disagrees with the processor, a description of how."""
    script = stage.script
    spans = {span.context.span_id: span for span in script.spans}
    expected, roots = {span_id: ours(span) for span_id, span in spans.items()}, script.root_ids()
    judged_roots = {roots[span_id] for span_id in script.steps} & spans.keys()
    assert script.steps, "the case takes no step"
    assert all("state" in expected[span_id] for span_id in script.steps), "the processor left out a step"
    assert all(expected[root].get("scope") == "run" for root in judged_roots), "the processor left out a run"

    def for_gateway(span_id, attributes):
        """A step passes before the spans above it, so its attributes are provisional. For the same reason,
        the gateway may annotate a duplicate span that the processor leaves alone."""
        if spans[span_id].attributes.get("gen_ai.operation.name") not in ("chat", "execute_tool"):
            return attributes
        return {"annotated": {"state", "turn"} <= attributes.keys()} if expected[span_id] else {}

    def for_files(span_id, attributes):
        return attributes

    def for_guard(span_id, attributes):
        """It has a verdict for each run, and a state for each step."""
        if span_id in judged_roots:
            return {key: value for key, value in attributes.items() if key not in stage.unknown_to_guard}
        return {"state": attributes.get("state")} if span_id in script.steps else {}

    def unlike(found, comparable):
        for number, (span_id, span) in enumerate(spans.items(), 1):
            wanted, got = comparable(span_id, expected[span_id]), comparable(span_id, found.get(span_id, {}))
            if wanted != got:
                keys = [key for key in wanted | got if wanted.get(key) != got.get(key)]
                pairs = "; ".join(f"{key} is {got.get(key)!r}, not {wanted.get(key)!r}" for key in keys)
                yield f"span {number} of {len(spans)}, {span.name}: {pairs}"

    lines = {
        "gateway": [*unlike(ends.gateway(script), for_gateway)],
        "files": [*unlike(ends.files(script), for_files)],
        "guard": [*unlike(ends.guard(script), for_guard)],
    }
    return {
        end: "\n".join([f"{end}: unlike the processor on {len(found)} span(s)", *found[-SHOWN:]])
        for end, found in lines.items()
        if found
    }
