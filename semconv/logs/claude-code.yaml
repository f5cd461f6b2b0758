# The spans have the outcome too, but only a part of the arguments. No record has a tool's output.
- name: tool_result
  scope: &scope com.anthropic.claude_code
  unless: {tool_name: Bash}  # Its span has the whole command, without a description that changes each time.
  joins: call
  call_id: tool_use_id
  conversation: [session.id]
  attributes:
    gen_ai.tool.name: tool_name
    gen_ai.tool.call.arguments: tool_input
- {name: user_prompt, scope: *scope, joins: next_turn, text: prompt, withheld: [<REDACTED>]}
- {name: assistant_response, scope: *scope, joins: last_turn, text: response, withheld: [<REDACTED>]}
