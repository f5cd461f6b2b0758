name: openinference
extends: genai
scopes: [openinference.instrumentation]
kind_keys: [openinference.span.kind]
kinds: {LLM: model, TOOL: tool, AGENT: agent}
fields:
  # At the attribute limit the counts are lost before the raw response is.
  input_tokens:
    - llm.token_count.prompt
    - {key: output.value, path: usage.prompt_tokens}
    - {key: output.value, path: token_usage.input_tokens}
  output_tokens:
    - llm.token_count.completion
    - {key: output.value, path: usage.completion_tokens}
    - {key: output.value, path: token_usage.output_tokens}
  cache_read_tokens: [llm.token_count.prompt_details.cache_read]
  cache_write_tokens: [llm.token_count.prompt_details.cache_write]
  total_tokens: [llm.token_count.total]
  provider: [llm.provider, llm.system]
  model: [llm.model_name]
  finish_reason: [llm.finish_reason]
  input:
    # The reply is written after the input. If it was dropped, so may the newest messages be.
    - {key: llm.input_messages.*.message, layout: flattened, needs: llm.output_messages.0.message.role}
    - {key: input.value, path: messages}
    - {key: input.value, path: input}
  output:
    - {key: llm.output_messages.*.message, layout: flattened}
    - {key: output.value, path: choices.0.message}
    - {key: output.value, path: output}
  agent: [agent.name, graph.node.id]
  tool: [tool.name]
  arguments: [input.value]
  result: [output.value]
placeholders: [__REDACTED__]
advice:
  tokens: >-
    Set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000. When streaming from OpenAI, pass
    stream_options={"include_usage": True}.
  content: &shown Unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and the other OPENINFERENCE_HIDE_ variables.
  tool_content: *shown
  tools: If the agent has tools, add the OpenInference instrumentor for its framework.
  root: >-
    If LangChain is instrumented, remove openinference-instrumentation-openai, which repeats each call as a
    trace of its own. Otherwise put one span around the whole loop.
