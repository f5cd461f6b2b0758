# LangSmith's exported runs, under the keys that inputs/exports/langsmith.py gives their fields.
name: langsmith
extends: genai
scopes: [langsmith]
kind_keys: [langsmith.run_type]
kinds: {llm: model, tool: tool, chain: other, retriever: other, embedding: other, prompt: other, parser: other}
rules:
  # The reader gives this key to a chain that has no parent, or that bears its LangChain agent's name.
  - {when: other, has: langsmith.agent, span: '(invoke_agent )?(?P<agent>.+)', kind: agent}
fields:
  input_tokens: [{key: &output output.value, path: usage.prompt_tokens}, {key: *output, path: llm_output.token_usage.prompt_tokens}]
  output_tokens: [{key: *output, path: usage.completion_tokens}, {key: *output, path: llm_output.token_usage.completion_tokens}]
  finish_reason:
    - {key: *output, path: generations.0.0.generation_info.finish_reason}
    - {key: *output, path: choices.0.finish_reason}
    - {key: *output, path: stop_reason}
  input:
    - {key: &input input.value, path: messages}
    - {key: *input, path: input}
    - {key: *input, path: input, layout: text}
    - {key: *input, path: contents}
    - {key: *input, path: prompts.0, layout: text}
  output:
    - {key: *output, path: generations.0.0.message}
    - {key: *output, path: generations.0.message}
    - {key: *output, path: choices.0.message}
    - {key: *output, path: output}
    - {key: *output, path: message}
    - *output
  agent: [{key: &metadata langsmith.metadata, path: lc_agent_name}]
  conversation: [{key: *metadata, path: thread_id}, {key: *metadata, path: session_id}, {key: *metadata, path: conversation_id}]
  arguments: [*input]
  result: [*output]
advice:
  tokens: >-
    Export the fields prompt_tokens and completion_tokens. When streaming from OpenAI, pass
    stream_options={"include_usage": True}.
  content: &shown Export the fields inputs and outputs, and unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS.
  tool_content: *shown
  tools: If the agent has tools, decorate each with @traceable(run_type="tool").
  root: Decorate the function that runs the loop with @traceable.
