# MLflow encodes every value as JSON, even a plain name.
name: mlflow
extends: genai
scopes: [mlflow.tracing]
kind_keys: [mlflow.spanType]
kinds: {CHAT_MODEL: model, LLM: model, TOOL: tool, AGENT: agent}
rules:
  - {when: agent, span: '(invoke_agent )?(?P<agent>.+)', kind: agent}
fields:
  input_tokens: [{key: &usage mlflow.chat.tokenUsage, path: input_tokens}]
  output_tokens: [{key: *usage, path: output_tokens}]
  cache_read_tokens: [{key: *usage, path: cache_read_input_tokens}]
  cache_write_tokens: [{key: *usage, path: cache_creation_input_tokens}]
  model: [{key: mlflow.llm.model, quoted: true}]
  provider: [{key: mlflow.llm.provider, quoted: true}]
  finish_reason:
    - {key: &output mlflow.spanOutputs, path: choices.0.finish_reason}
    - {key: *output, path: stop_reason}
  input:
    - {key: &input mlflow.spanInputs, path: messages}
    - {key: *input, path: input}
    - {key: *input, path: input, layout: text}
    - {key: *input, path: contents}
  output:
    - {key: *output, path: choices.0.message}
    - {key: *output, path: output}
    - {key: *output, path: candidates.0.content}
    - *output
  arguments: [*input]
  result: [*output]
advice:
  tokens: >-
    Turn on autologging for the model's client, as with mlflow.openai.autolog(). When streaming from OpenAI,
    pass stream_options={"include_usage": True}.
  content: &shown Trace with autologging or @mlflow.trace, or call set_inputs and set_outputs on your own spans.
  tool_content: *shown
  tools: If the agent has tools, decorate each with @mlflow.trace(span_type="TOOL").
  root: Decorate the function that runs the loop with @mlflow.trace(span_type="AGENT").
