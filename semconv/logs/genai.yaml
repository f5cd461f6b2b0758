# The OpenTelemetry GenAI conventions. docs/reference/dialects.md describes each field.
- name: gen_ai.client.inference.operation.details
  joins: span
  conversation: [gen_ai.conversation.id]
  attributes:
    gen_ai.input.messages: gen_ai.input.messages
    gen_ai.output.messages: gen_ai.output.messages
    gen_ai.system_instructions: gen_ai.system_instructions
    gen_ai.response.finish_reasons: gen_ai.response.finish_reasons
    gen_ai.usage.input_tokens: gen_ai.usage.input_tokens
    gen_ai.usage.output_tokens: gen_ai.usage.output_tokens
    gen_ai.usage.cache_read.input_tokens: gen_ai.usage.cache_read.input_tokens
    gen_ai.usage.cache_write.input_tokens: gen_ai.usage.cache_write.input_tokens

# Before version 1.37, each message was a record.
- {name: gen_ai.system.message, joins: span, role: system, withheld: &withheld [<elided>]}
- {name: gen_ai.user.message, joins: span, role: user, withheld: *withheld}
- {name: gen_ai.assistant.message, joins: span, role: assistant, withheld: *withheld}
- {name: gen_ai.tool.message, joins: span, role: tool, withheld: *withheld}
- {name: gen_ai.choice, joins: span, role: choice, withheld: *withheld}
