"""What a report says of each kind of problem."""

from typing import Final

from steadyspan.analysis.figures import dollars, plural, share, short
from steadyspan.analysis.problems.charges import LARGE_RESULT_TOKENS, OBSTACLES
from steadyspan.analysis.problems.problem import Form, Key, Problem
from steadyspan.patterns.retry_storm import ADVICE

CONTENT_HINT: Final = "`--content` would show each error's message, with its varying parts masked."

_VALID_REPLY: Final = "Show the model what a valid reply looks like, or use the provider's structured output."
_MAX_ERROR: Final = 160
_CALLS: Final = {"error": "failed call", "cache_miss": "model call", "large_result": "result"}


def title(key: Key, form: Form) -> str:
    cause = f": {ADVICE[key.cause].kind}" if key.cause in ADVICE else ""
    match key.kind:
        case "error" if form == "refusal" and key.cause == "invalid_input":
            return "The model's reply is refused as not valid"
        case "error" if form == "refusal":
            return f"The model's reply is answered with an error{cause}"
        case "error":
            vague = ", with no message to tell its errors apart" if form == "vague" else ""
            return f"{key.tool or 'A model call'} fails{vague}{cause}"
        case "stuck":
            return f"Stuck in {key.pattern}" + (f" on {key.tool}" if key.tool else "") + cause
        case "cache_miss":
            return f"{key.model or 'The model'} misses the prompt cache, though the context has only grown"
        case "large_result":
            return f"Results of {key.tool} over {LARGE_RESULT_TOKENS:,} tokens are carried from turn to turn"
        case "turn_cap":
            whose = f" of {key.agent}" if key.agent else ""
            return f"Runs{whose} pile up at exactly {key.turns} turns, as if a limit cuts them off"


def suggestion(key: Key, form: Form) -> str:
    """For all but a stuck run, whose verdict has its own."""
    tool = key.tool or ("what the model wrote" if form == "refusal" else "the model call")
    match key.kind:
        case "cache_miss":
            return (
                "Keep the system prompt, the tools and old messages unchanged from turn to turn, "
                "and set the provider's cache key, breakpoints or lifetime."
            )
        case "large_result":
            return (
                f"Have {tool} cut, filter or page what it returns, or drop its old results from the history."
            )
        case "turn_cap":
            return (
                f"If these runs were still making progress, raise the limit of {key.turns} turns; "
                "if not, stop them sooner."
            )
    if key.cause == "invalid_input" and key.tool is None:
        return _VALID_REPLY if form == "refusal" else "Change the request so that the model's API accepts it."
    if key.cause in ADVICE:
        return ADVICE[key.cause].suggestion.format(tool=tool)
    if form == "vague":
        return f"Have {tool} say why it failed, in its result and in its span's status."
    return (
        f"Read the example, and remove the cause of this error of {tool}, or tell the model how to avoid it."
    )


def error(problem: Problem) -> str | None:
    """The start of its message on one line or, without content, its fingerprint."""
    if not problem.message:
        return problem.fingerprint and f"error {problem.fingerprint}"
    line = problem.message.replace("\n", "; ")
    return line if len(line) <= _MAX_ERROR else f"{line[: _MAX_ERROR - 1]}…"


def headline(problem: Problem) -> str:
    return f"{problem.title} [{told}]" if (told := error(problem)) else problem.title


def place(problem: Problem) -> str:
    """Where the example lies in its trace."""
    return f"turn {problem.example_turn}, span {problem.example_span_id}"


def weight(problem: Problem, runs: int, tokens: int) -> str:
    """How much a problem matters, in a report of so many runs and tokens."""
    parts = [f"{plural(problem.runs, 'run')} ({share(problem.runs, runs)})"]
    if problem.calls:
        parts.append(plural(problem.calls, _CALLS[problem.kind]))
    if problem.tokens:
        parts.append(f"{short(problem.tokens)} tokens ({share(problem.tokens, tokens)})")
    if problem.cost_usd:
        parts.append(cost(problem))
    return ", ".join(parts)


def cost(problem: Problem) -> str:
    """With a plus sign if some of its tokens have no price."""
    return dollars(problem.cost_usd) + ("+" if problem.cost_usd and problem.unpriced_tokens else "")


def course(problem: Problem) -> str:
    """How the runs went on, and when. Failure rates are given only if they differ by more than chance."""
    parts = []
    if problem.kind == "turn_cap":
        parts.append("That is all that these runs spent, less other problems and runs labelled as passed.")
    if retried := problem.retried_runs:
        worked = f"{problem.retry_worked_runs:,}" if problem.retry_worked_runs else "none"
        parts.append(f"The same call was made again in {plural(retried, 'run')}, and worked in {worked}.")
    # That `ls` works says nothing of a missing compiler, or of a failing test.
    is_beside_the_point = retried and problem.cause in (*OBSTACLES, "check_failed")
    if (past := problem.recovered_runs) is not None and not is_beside_the_point:
        later = "A later call of the tool worked" if problem.tool else "A later model call worked"
        what = "The agent recovered" if problem.kind == "stuck" else later
        parts.append(f"{what} in {past:,} of {plural(problem.runs, 'run')}.")
    if problem.stuck_runs:
        parts.append(f"{plural(problem.stuck_runs, 'run')} got stuck on it, and that waste is counted apart.")
    if (problem.failure_gap_low or 0) > 0 or (problem.failure_gap_high or 0) < 0:
        rate, without = problem.failure_rate, problem.failure_rate_without
        parts.append(f"{rate:.0%} of runs with it failed, and {without:.0%} of the others.")
    if days := dict.fromkeys(f"{seen:%Y-%m-%d}" for seen in (problem.first_seen, problem.last_seen) if seen):
        parts.append(f"Seen {' to '.join(days)}.")
    return " ".join(parts)
