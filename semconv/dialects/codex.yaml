# Codex CLI. Arguments and results are only in its log records: see semconv/logs/codex.yaml.
name: codex
extends: genai
# The scope is named after the program that was run, so only the keys tell its spans.
kind_keys: [codex.tool.phase, codex.usage.total_tokens, codex.turn.token_usage.total_tokens]
kinds: {dispatch: tool}
rules:
  - {when: unmarked, has: codex.usage.total_tokens, kind: model}
  - {when: unmarked, has: codex.turn.token_usage.total_tokens, kind: agent}
fields:
  input_tokens: [codex.turn.token_usage.input_tokens]
  output_tokens: [codex.turn.token_usage.output_tokens]
  cache_read_tokens: [codex.turn.token_usage.cached_input_tokens]
  cache_write_tokens: [codex.turn.token_usage.cache_write_input_tokens]
  model: [model]
  conversation: [conversation.id]
  tool: [tool_name]
  response_id: [call_id]  # By which a log record names a tool call.
advice:
  content: &logs >-
    Under [otel] in Codex's config.toml, point `exporter` at the same place as `trace_exporter`. Its log
    records hold the arguments and results.
  tool_content: *logs
