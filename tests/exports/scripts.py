"""Two agents for the backends to trace, and the scripted runs that they play."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))

import incident
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages import ToolMessage
from scripted_model import ScriptedModel

TOOLS = [incident.read_page, incident.run_sql]
PLAYED = []


def play(agent):
    """Plays each run, and notes what a report should say of it."""
    for run, tool in ("healthy", None), ("retry_storm", "run_sql"), ("tool_loop", "read_page"):
        with ScriptedModel(incident.script(run)) as model:
            agent(incident.TASK)
        PLAYED.append([run, tool, len(model.requests), model.input_tokens, model.output_tokens])


def graph(task, callbacks=()):
    @wrap_tool_call
    def tell_the_model(request, handler):
        try:
            return handler(request)
        except ConnectionError as error:
            return ToolMessage(str(error), tool_call_id=request.tool_call["id"], status="error")

    agent = create_agent(f"openai:{incident.MODEL}", TOOLS, name="analyst", middleware=[tell_the_model])
    agent.invoke({"messages": [("user", task)]}, {"callbacks": list(callbacks)})


def loop(client, traced):
    """A loop over the OpenAI client that `client` makes. `traced` decorates a tool."""
    tools = {tool.__name__: traced(tool) for tool in TOOLS}

    def analyst(task):
        create, messages = client().chat.completions.create, [{"role": "user", "content": task}]
        while (reply := create(model=incident.MODEL, messages=list(messages)).choices[0].message).tool_calls:
            messages.append(reply.to_dict())
            for call in reply.tool_calls:
                try:
                    result = tools[call.function.name](**json.loads(call.function.arguments))
                except ConnectionError as error:
                    result = f"Error: {error}"
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return reply.content

    return analyst
