# The `ai.` keys are those of version 6 and earlier. Version 7 writes the standard ones.
name: vercel
extends: genai
scopes: [ai, gen_ai]
kind_keys: [gen_ai.operation.name, ai.operationId]
kinds:
  ai.generateText.doGenerate: model
  ai.generateObject.doGenerate: model
  ai.streamText.doStream: model
  ai.streamObject.doStream: model
  ai.toolCall: tool
  ai.generateText: agent
  ai.generateObject: agent
  ai.streamText: agent
  ai.streamObject: agent
fields:
  input_tokens: [ai.usage.inputTokens, ai.usage.promptTokens]
  output_tokens: [ai.usage.outputTokens, ai.usage.completionTokens]
  cache_read_tokens: [ai.usage.inputTokenDetails.cacheReadTokens, ai.usage.cachedInputTokens]
  cache_write_tokens: [ai.usage.inputTokenDetails.cacheWriteTokens]
  total_tokens: [ai.usage.totalTokens]
  provider: [ai.model.provider]
  model: [ai.response.model, ai.model.id]
  response_id: [ai.response.id]
  finish_reason: [ai.response.finishReason]
  input: [ai.prompt.messages]
  output:
    - {key: ai.response.text, layout: text}
    - {key: ai.response.object, layout: text}
    - {key: ai.response.toolCalls, layout: text}
  agent: [ai.telemetry.functionId]
  tool: [ai.toolCall.name]
  arguments: [ai.toolCall.args]
  result: [ai.toolCall.result]
advice:
  content: &shown "Set recordInputs: true and recordOutputs: true in the call's telemetry options."
  tool_content: *shown
