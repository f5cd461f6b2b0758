# Monocle keeps counts and content in events. Its messages are a list of texts, from which tool calls are gone.
name: monocle
extends: genai
scopes: [monocle_apptrace]
# Its `span.type` says more, but other libraries use that key too.
kind_keys: [entity.1.type]
kinds:
  agent.adk: agent
  agent.crewai: agent
  agent.langgraph: agent
  agent.llamaindex: agent
  agent.microsoft: agent
  agent.openai_agents: agent
  agent.strands: agent
  tool.adk: tool
  tool.crewai: tool
  tool.function: tool
  tool.huggingface: tool
  tool.langchain: tool
  tool.langgraph: tool
  tool.llamaindex: tool
  tool.mcp: tool
  tool.microsoft: tool
  tool.openai_agents: tool
  tool.strands: tool
rules:
  - {when: agent, lacks: entity.1.name, kind: other}  # A request or a delegation, around the agent's own span.
  - {when: other, has: entity.1.inference_endpoint, kind: model}
fields:
  input_tokens: [{event: metadata, key: prompt_tokens}]
  output_tokens: [{event: metadata, key: completion_tokens}]
  finish_reason: [{event: metadata, key: finish_reason}]
  model: [{key: entity.2.name, needs: entity.1.inference_endpoint}]
  agent: [{key: entity.1.name, needs: entity.1.from_agent}]
  provider: [entity.1.provider_name]
  tool: [entity.1.name]
  output: [{event: data.output, key: response, layout: text}]
  arguments: [{event: data.input, key: input}]
  result: [{event: data.output, key: response}]
