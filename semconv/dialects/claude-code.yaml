# The rules for unmarked spans, and the bare token keys, are for releases without the standard keys.
name: claude-code
extends: genai
scopes: [com.anthropic.claude_code]
markers: [interaction.sequence]
rules:
  # A tool's span never fails. The span of one of its phases does.
  - {when: unmarked, span: claude_code\.tool\.execution, has: success, equals: 'false', kind: failure}
  - {when: unmarked, span: claude_code\.tool\.blocked_on_user, has: decision, equals: reject, kind: failure, error: Permission denied}
  - {when: unmarked, span: claude_code\.tool, kind: tool}
  - {when: unmarked, span: claude_code\.interaction, kind: agent}
fields:
  input_tokens: [gen_ai.usage.input_tokens, {key: input_tokens, plus: [cache_read_tokens, cache_creation_tokens]}]
  output_tokens: [output_tokens]
  cache_read_tokens: [cache_read_tokens]
  cache_write_tokens: [cache_creation_tokens]
  tool: [tool_name]  # For an MCP tool, only this has the server's name, as the model's call does.
  delegate: [subagent_type]
  arguments: [full_command, {event: tool.output, key: diff}, file_path]
  result: [{event: tool.output, key: output}, {event: tool.output, key: content}, {event: tool.output, key: diff}]
  error_message: [error]
# It says this of every failed command, and without OTEL_LOG_TOOL_DETAILS gives only the error's class.
placeholders: [Shell command failed, ShellError, TelemetrySafeError, McpToolCallError]
advice:
  content: Claude Code puts no messages on spans. For these patterns, run steadyspan on ~/.claude/projects.
  tool_content: >-
    Set OTEL_LOG_TOOL_DETAILS=1 and OTEL_LOG_TOOL_CONTENT=1. Some tools, such as Grep, record no result even
    then, so for those run steadyspan on ~/.claude/projects.
  errors: >-
    Set OTEL_LOG_TOOL_DETAILS=1. Why a command failed is never on its span, so for that run steadyspan on
    ~/.claude/projects.
  tools: A call that is refused before it runs has no span. To see those, run steadyspan on ~/.claude/projects.
