name: gemini-cli
extends: genai
scopes: [gemini-cli]
kinds: {llm_call: model, tool_call: tool}
trace_per_call: true
# `gemini -p` gives every request the session's id, so only the process tells a resumed one from the last.
# Sub-agents and side calls have ids of other forms.
request_ids: ['.*#{8}\d+', '[0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-f]{8}']
fields:
  request: [gen_ai.prompt.name]
  # On a tool's span, the keys for messages hold the request and its outcome.
  arguments: [{key: &request gen_ai.input.messages, path: args}]
  delegate: [{key: *request, path: args.agent_name}]
  result:
    - {key: &outcome gen_ai.output.messages, path: response.responseParts.0.functionResponse.response.output}
    - {key: *outcome, path: response.responseParts.0.functionResponse.response.error}
  status: [{key: *outcome, path: status}]
noise: ['(?<=Process Group PGID: )\d+']
advice:
  tokens: &shown Set telemetry.traces to true in settings.json, and leave telemetry.logPrompts on.
  content: *shown
  tool_content: *shown
  errors: *shown
  cut: Gemini CLI cuts each attribute at 10,000 characters. For the whole text, run steadyspan on ~/.gemini/tmp.
