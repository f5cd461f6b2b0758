"""The tools and the scripted runs that the framework examples share.

Each example takes the name of a run: healthy, retry_storm, tool_loop or delegation.
"""

import json
import sys
import uuid
from collections.abc import Callable
from typing import Any

from scripted_model import Reply, ScriptedModel

TASK = "The nightly export has been late all week. Find out why."
MODEL = "gpt-4o-mini"
RUNS = ("healthy", "retry_storm", "tool_loop", "delegation")

PAGES = {
    "export": "The nightly export copies closed orders to the warehouse. It starts at one and should take "
    "forty minutes. The finance reports wait for it.",
    "schedule": "Since Monday the backup job also starts at one. It used to run on Sunday afternoons, and "
    "was moved when the storage contract changed.",
    "backup": "A backup holds a shared lock on every table in turn. Large tables stay locked for up to an "
    "hour, during which bulk readers queue behind it.",
    "warehouse": "Loading is throttled to two streams. Nobody has touched that limit this year, and the "
    "dashboards show spare capacity all night.",
    "owners": "The platform team owns backups. Ask in their channel before moving any job, and give a "
    "day's notice to finance.",
}


def read_page(title: str) -> str:
    """Read a page of the wiki.

    Args:
        title: The page's title.
    """
    return PAGES[title]


def run_sql(query: str) -> str:
    """Query the job database.

    Args:
        query: One SELECT statement.
    """
    raise ConnectionError(f"the job database refused the connection (request {uuid.uuid4()})")


def chat(create: Callable[..., Any], tools: dict[str, Callable[..., str]], question: str) -> str:
    """An agent's loop over `create`, which is OpenAI's `chat.completions.create` or a function like it."""
    messages: list[dict[str, Any]] = [{"role": "user", "content": question}]
    offered = [{"type": "function", "function": {"name": name}} for name in tools]
    while True:
        reply = create(model=MODEL, messages=messages, tools=offered).choices[0].message
        if not reply.tool_calls:
            return str(reply.content)
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            try:
                result = tools[call.function.name](**json.loads(call.function.arguments))
            except ConnectionError as error:
                result = f"Error: {error}"
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def script(
    run: str,
    delegate: Callable[[str], dict[str, Any]] = lambda task: {"ask_researcher": {"question": task}},
    finish: Callable[[str], Reply] = Reply,
) -> list[Reply]:
    """The model's replies. Frameworks differ in how an agent delegates and how it finishes."""
    reading = [Reply(f"Next I will read about {title}.", {"read_page": {"title": title}}) for title in PAGES]
    failing = [Reply("Trying the database.", {"run_sql": {"query": "SELECT * FROM job_runs"}})] * 10
    handing_over = Reply("This needs the database.", delegate("How long did each export take?"))
    return {
        "healthy": [*reading, finish("The backup now locks the tables that the export reads.")],
        "retry_storm": [*reading[:2], *failing, finish("I could not reach the database.")],
        "tool_loop": [*reading[:2], *reading[:2] * 6, finish("The wiki does not say.")],
        "delegation": [reading[0], handing_over, *failing, finish("No luck."), finish("We cannot tell yet.")],
    }[run]


def main(investigate: Callable[[], object], script: Callable[[str], list[Reply]] = script) -> None:
    """Play the run that the command line names."""
    run = sys.argv[1] if len(sys.argv) > 1 else "retry_storm"
    if run not in RUNS:
        sys.exit(f"Choose a run from: {', '.join(RUNS)}")
    with ScriptedModel(script(run)):
        investigate()
