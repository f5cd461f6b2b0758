# Its `success` is true even for a command that failed. The exit code is in the output.
- name: codex.tool_result
  joins: call
  call_id: call_id
  conversation: [conversation.id]
  success: success
  attributes:
    gen_ai.tool.name: tool_name
    gen_ai.tool.call.arguments: arguments
    gen_ai.tool.call.result: output
- {name: codex.user_prompt, joins: next_turn, text: prompt, withheld: ['[REDACTED]']}
