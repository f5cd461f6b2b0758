# The OpenTelemetry GenAI conventions: current names first, then older ones.
name: genai
kind_keys: [gen_ai.operation.name]
kinds:
  chat: model
  generate_content: model
  text_completion: model
  execute_tool: tool
  invoke_agent: agent
  embeddings: other
  retrieval: other
  fetch_response: other
  create_agent: other
  invoke_workflow: other
# Spans from before `gen_ai.operation.name` was required.
markers: [gen_ai.usage.input_tokens, gen_ai.usage.prompt_tokens, gen_ai.request.model, gen_ai.tool.name, gen_ai.tool.call.id]
rules:
  # LiteLLM writes each call onto whatever span is open, in any scope. These names are those of one call.
  - {when: model, has: litellm.call_id, span: &not_a_call '(?!litellm|Received Proxy|chat\b|generate_content\b|call_llm).*', kind: overwritten}
  - {when: unknown, has: litellm.call_id, span: *not_a_call, kind: overwritten}
  - {when: agent, span: 'invoke_agent (?P<agent>.+)', lacks: gen_ai.request.model, kind: agent}
  - {when: tool, span: 'execute_tool (?P<tool>.+)', lacks: gen_ai.tool.name, kind: tool}
  - {when: unmarked, open: true, span: 'invoke_agent( (?P<agent>.+))?', kind: agent}
  - {when: unmarked, open: true, span: 'execute_tool (?P<tool>.+)', kind: tool}
  - {when: unmarked, has: gen_ai.tool.name, kind: tool}
  - {when: unmarked, span: '(?i:.*embed.*)', kind: other}
  - {when: unmarked, has: gen_ai.request.model, kind: model}
  - {when: unmarked, has: gen_ai.usage.input_tokens, kind: model}
  - {when: unmarked, has: gen_ai.usage.prompt_tokens, kind: model}
  # Many libraries have their own word for a model call, such as `call_llm`.
  - {when: unknown, span: &a_turn '(?i:(?!.*(embed|rerank|image)).*)', has: gen_ai.usage.output_tokens, lacks: gen_ai.tool.name, kind: model}
  - {when: unknown, span: *a_turn, has: gen_ai.usage.completion_tokens, lacks: gen_ai.tool.name, kind: model}
# Clients such as Bedrock's record these like any other call.
other_models:
  - (.*[^a-z])?(embed|embeddings?|rerank|reranker|moderation|whisper|tts)([^a-z].*)?
  - (.*[^a-z])?(image-generator|gpt-image|dall-e|imagen|nova-canvas|nova-reel|stable-(diffusion|image)|sd3)([^a-z].*)?
fields:
  input_tokens: [gen_ai.usage.input_tokens, gen_ai.usage.prompt_tokens, gen_ai.aggregated_usage.input_tokens]
  output_tokens: [gen_ai.usage.output_tokens, gen_ai.usage.completion_tokens, gen_ai.aggregated_usage.output_tokens]
  cache_read_tokens: [gen_ai.usage.cache_read.input_tokens, gen_ai.usage.cache_read_input_tokens]
  cache_write_tokens:
    - gen_ai.usage.cache_write.input_tokens
    - gen_ai.usage.cache_creation.input_tokens
    - gen_ai.usage.cache_write_input_tokens
    - gen_ai.usage.cache_creation_input_tokens
  total_tokens: [gen_ai.usage.total_tokens, llm.usage.total_tokens]
  provider: [gen_ai.provider.name, gen_ai.system]
  server: [server.address, gen_ai.openai.api_base]
  model: [gen_ai.response.model, gen_ai.request.model]
  response_id: [gen_ai.response.id]
  finish_reason: [gen_ai.response.finish_reasons, gen_ai.completion.0.finish_reason, {event: gen_ai.choice, key: finish_reason}]
  compacted: [gen_ai.conversation.compacted]
  instructions: [gen_ai.system_instructions]
  input:
    - gen_ai.input.messages
    - {event: gen_ai.client.inference.operation.details, key: gen_ai.input.messages}
    - {layout: events}
    - {key: gen_ai.prompt.*, layout: flattened, needs: gen_ai.completion.0.role}
    - gen_ai.prompt
    - {event: gen_ai.content.prompt, key: gen_ai.prompt}
  output:
    - gen_ai.output.messages
    - {event: gen_ai.client.inference.operation.details, key: gen_ai.output.messages}
    - {event: gen_ai.choice, key: message}
    - {event: gen_ai.choice, key: message, layout: text}
    - {key: gen_ai.completion.*, layout: flattened}
    - gen_ai.completion
    - {event: gen_ai.content.completion, key: gen_ai.completion}
    - {key: gen_ai.output, layout: text}
  agent: [gen_ai.agent.name]
  conversation: [gen_ai.conversation.id, session.id]
  tool: [gen_ai.tool.name]
  arguments: [gen_ai.tool.call.arguments, gen_ai.tool.args]
  result: [gen_ai.tool.call.result, gen_ai.output]
  error_type: [error.type]
  exit_code: [process.exit.code]
  mcp: [mcp.method.name]
  node: [steadyspan.tree.node]
  parent_node: [steadyspan.tree.parent]
unwrap: [langchain_message, mcp_result, typed_output, single_result]
placeholders:
  - _OTHER|tool_error
  # The OpenAI Agents SDK and agent-framework say this of every failure.
  - An error occurred while running the tool\.
  - Error running tool.{0,200}Error details are redacted.{0,5}
  - 'Error: Function failed\.'
handoffs: ['(transfer|handoff|transfer_back)[_ ]to[_ ].+']
control_flow: [GraphInterrupt, NodeInterrupt, ParentCommand, GraphBubbleUp, ApprovalRequired, CallDeferred, InterruptException]
length_limits: [length, max_tokens, max_output_tokens]
advice:
  tokens: >-
    Have the instrumentation set gen_ai.usage.input_tokens and gen_ai.usage.output_tokens. When streaming
    from OpenAI, pass stream_options={"include_usage": True}.
  content: >-
    Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY. To keep them off spans, set EVENT_ONLY
    and give steadyspan the log records too.
  tools: >-
    If the agent has tools, set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY, or give each
    call a span with gen_ai.operation.name=execute_tool and gen_ai.tool.name.
  tool_content: Set gen_ai.tool.call.arguments and gen_ai.tool.call.result on tool spans.
  limit: Set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000.
  cut: Unset or raise OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT and OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT.
  errors: Call span.record_exception(error) on the span that fails, or give its status a message.
  orphans: Give every file of each trace, and have the application flush its spans before it exits.
  overwritten: Set USE_OTEL_LITELLM_REQUEST_SPAN=true, so that LiteLLM gives each call a span of its own.
  root: 'Put one span around the whole loop: with tracer.start_as_current_span("my-agent").'
