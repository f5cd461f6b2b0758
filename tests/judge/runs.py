"""Runs for the judge to read."""

from contextlib import contextmanager

from scripted import Agent, Script


@contextmanager
def failing(script, task="Book the cheapest flight to Oslo.", name="booker", **options):
    named = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    with script.span(f"invoke_agent {name}", named, error="The customer complained.") as span:
        yield Agent(script, task, span, name=name, **options)


def booking(number=0, *, failed=True, result="Flight SK42 costs 205 euros.", capture="full"):
    """Three steps. The second gets the fare wrong."""
    script, task = Script(capture), f"Book the cheapest flight to Oslo for customer {number}."
    with failing(script, task) if failed else script.agent("booker", task) as agent:
        agent.call("search", {"to": "Oslo"}, result)
        agent.call("pay", {"flight": "SK42", "euros": 250}, "Paid.", say="The fare is 250 euros.")
        agent.think("Your flight is booked.")
    return script


def storm():
    script = Script()
    with script.agent("analyst", "Count the orders.") as agent:
        agent.call("list_tables", {}, "orders, customers")
        for _ in range(12):
            agent.call("run_sql", {"query": "select count(*) from orders"}, error="connection refused")
    return script


def word(number):
    """Distinct words without digits."""
    return "".join("bdfgklmnpr"[int(digit)] + "aeiou"[at % 5] for at, digit in enumerate(f"{number:05}"))


def prose(seed, sentences):
    return " ".join(
        f"The {word(seed * 97 + at)} was next to the {word(seed * 89 + at + 50_000)} in that place."
        for at in range(sentences)
    )


def survey(steps, errors=None, sentences=12, **options):
    """A long failed run. `errors` replace the results of some steps, by number."""
    script = Script()
    with failing(script, "Survey the estate and report its total rent.", window=2, **options) as agent:
        for number in range(1, steps):
            agent.call("visit", {"plot": word(number)}, prose(number, sentences), (errors or {}).get(number))
        agent.think("The total rent is 81,234 crowns.")
    return script


def question(request):
    return request.get("body", request)["messages"][1]["content"]


def span_id(span):
    return f"{span.context.span_id:016x}"


def trace_id(script):
    return f"{script.spans[0].context.trace_id:032x}"
