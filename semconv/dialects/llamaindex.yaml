name: llamaindex
extends: openinference
scopes: [openinference.instrumentation.llama_index]
rules:
  # Every traced method of a model's class is marked as a call, even one that only builds the request.
  - {when: model, span: '.+\._prepare_.+', kind: other}
  - {when: other, span: &run '(?P<agent>\w*Agent|AgentWorkflow)\.run', kind: agent}
  - {when: unmarked, open: true, span: *run, kind: agent}
  - {when: unmarked, open: true, span: '\w*Tool\.a?call', kind: tool}
advice:
  tokens: >-
    Set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000. Agents stream by default, so give an OpenAI model
    additional_kwargs={"stream_options": {"include_usage": True}}.
