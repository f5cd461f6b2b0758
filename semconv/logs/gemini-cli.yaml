# Its spans have no content unless `telemetry.traces` is on, and even then it is cut at 10,000 characters.
# Each call has two of these records. The second has the reply, and no span id.
- name: gen_ai.client.inference.operation.details
  scope: gemini-cli
  joins: span
  conversation: [session.id]
  reply_role: system
  attributes:
    gen_ai.input.messages: gen_ai.input.messages
    gen_ai.output.messages: gen_ai.output.messages
    gen_ai.response.finish_reasons: gen_ai.response.finish_reasons
    gen_ai.usage.input_tokens: gen_ai.usage.input_tokens
    gen_ai.usage.output_tokens: gen_ai.usage.output_tokens
