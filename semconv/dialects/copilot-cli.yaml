name: copilot-cli
extends: genai
scopes: [github.copilot]
noise: ['(?<=<shellId: )\w+']
advice:
  content: &shown Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true.
  tool_content: *shown
