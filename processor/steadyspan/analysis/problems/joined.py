"""The list that a person reads, in which an error and the runs that got stuck retrying it are one entry."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from steadyspan.analysis.figures import plural
from steadyspan.analysis.problems.problem import Problem, priority
from steadyspan.patterns.retry_storm import NAME as RETRY_STORM


def to_fix(problems: Sequence[Problem]) -> list[Problem]:
    """Ranked problems, with each error only once."""
    storms: dict[tuple[str | None, str | None], list[Problem]] = defaultdict(list)
    for problem in problems:
        if problem.pattern == RETRY_STORM and problem.fingerprint:
            storms[problem.cause, problem.fingerprint].append(problem)
    entries = {problem.key: problem for problem in problems}
    for error in problems:
        if not error.stuck_runs:
            continue
        if own := storms.pop((error.cause, error.fingerprint), None):
            entries[error.key] = _joined(error, own)
            for storm in own:
                del entries[storm.key]
        elif error.stuck_runs == error.runs:  # All its runs are under another entry, such as `thrashing`.
            del entries[error.key]
    return sorted(entries.values(), key=lambda entry: -priority(entry.tokens, entry.runs))


def _joined(error: Problem, storms: list[Problem]) -> Problem:
    """The error's runs and calls include those of its storms. Their tokens are charged apart."""
    parts, stuck = [*storms, error], sum(storm.runs for storm in storms)
    lead = max(parts, key=lambda part: part.tokens)
    costs = [part.cost_usd for part in parts if part.cost_usd is not None]
    some = f"{error.title} (stuck in {RETRY_STORM} in {stuck:,} of {plural(error.runs, 'run')})"
    return replace(
        error,
        title=some if stuck < error.runs else storms[0].title,
        pattern=RETRY_STORM,
        tokens=sum(part.tokens for part in parts),
        cost_usd=sum(costs) if costs else None,
        unpriced_tokens=sum(part.unpriced_tokens for part in parts),
        stuck_runs=max(0, (error.stuck_runs or 0) - stuck),
        suggestion=lead.suggestion,
        example_trace_id=lead.example_trace_id,
        example_span_id=lead.example_span_id,
        example_agent=lead.example_agent,
        example_turn=lead.example_turn,
    )
