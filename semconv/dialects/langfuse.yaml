name: langfuse
extends: genai
scopes: [langfuse-sdk]
kind_keys: [langfuse.observation.type]
kinds: {generation: model, tool: tool, agent: agent, embedding: other}
rules:
  # Its LangChain handler calls any chain an agent whose name holds that word, even a single node.
  - {when: agent, has: langfuse.observation.metadata.langgraph_node, kind: other}
  - {when: agent, span: '(invoke_agent )?(?P<agent>.+)', kind: agent}
fields:
  # Usage is as the provider gave it, or in Langfuse's own terms, in which each token is under just one key.
  input_tokens:
    - {key: &usage langfuse.observation.usage_details, path: prompt_tokens}
    - {key: *usage, path: input_tokens, plus: [cache_read_input_tokens, cache_creation_input_tokens]}
    - key: *usage
      path: input
      plus: [input_cached_tokens, input_cache_read, input_cache_creation, cache_read_input_tokens, cache_creation_input_tokens]
  output_tokens:
    - {key: *usage, path: completion_tokens}
    - {key: *usage, path: output_tokens}
    - {key: *usage, path: output, plus: [output_reasoning_tokens, output_reasoning]}
  cache_read_tokens:
    - {key: *usage, path: prompt_tokens_details.cached_tokens}
    - {key: *usage, path: input_tokens_details.cached_tokens}
    - {key: *usage, path: input_cached_tokens}
    - {key: *usage, path: input_cache_read}
    - {key: *usage, path: cache_read_input_tokens}
  cache_write_tokens: [{key: *usage, path: input_cache_creation}, {key: *usage, path: cache_creation_input_tokens}]
  model: [langfuse.observation.model.name]
  input:
    - {key: &input langfuse.observation.input, path: messages}
    - {key: *input, path: input}
    - {key: *input, path: input, layout: text}
    - {key: *input, path: kwargs.messages}
    - *input
  output:
    - {key: &output langfuse.observation.output, path: choices.0.message}
    - *output
    - {key: *output, layout: text}
  arguments: [*input]
  result: [*output]
  status: [langfuse.observation.level]
  error_message: [langfuse.observation.status_message]
unwrap: [python_call]
advice:
  tokens: >-
    Give each generation its usage_details. When streaming from OpenAI, pass
    stream_options={"include_usage": True}.
  content: &shown >-
    Give each observation its input and output. For @observe, leave capture_input, capture_output and
    LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED on.
  tool_content: *shown
  tools: If the agent has tools, decorate each with @observe(as_type="tool").
  root: Decorate the function that runs the loop with @observe(as_type="agent").
