# The spans that Anthropic's own SDK makes whenever a tracer provider is set.
name: anthropic
extends: genai
scopes: [com.anthropic.sdk]
fields:
  finish_reason: [anthropic.message.stop_reason]
  result: [anthropic.tool_result.content]
  cut: [anthropic.content.truncated]
advice:
  content: &shown Set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content.
  tools: If the agent has tools, set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content.
  tool_content: *shown
  errors: *shown
  cut: Raise ANTHROPIC_OPEN_TELEMETRY_TRACES_MAX_CONTENT_BYTES.
