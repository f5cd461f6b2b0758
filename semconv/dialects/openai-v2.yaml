name: openai-v2
extends: genai
scopes: [opentelemetry.instrumentation.openai_v2]
advice:
  content: &shown >-
    Set OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and
    OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY. Or set only the second, to true, and
    export the log records too.
  tools: *shown
