# What `steadyspan serve` reports about itself. tests/gateway/test_telemetry.py holds the code to this file.
file_format: definition/2

attributes:
  - key: steadyspan.gateway.signal
    type: string
    stability: development
    brief: The kind of OTLP request.
    examples: [traces, logs, metrics]
  - key: steadyspan.gateway.outcome
    type: string
    stability: development
    brief: What became of a request, a span or a trace.
    examples: [accepted, repeated, evicted]

metrics:
  - name: steadyspan.gateway.requests
    instrument: counter
    unit: "{request}"
    stability: development
    brief: Requests that were answered.
    note: >-
      The sender drops those whose outcome is `invalid`, `too_large`, `failed`, `unauthenticated`,
      `unsupported` or `unimplemented`.
    attributes: [ref: steadyspan.gateway.signal, ref: steadyspan.gateway.outcome]
  - name: steadyspan.gateway.spans
    instrument: counter
    unit: "{span}"
    stability: development
    brief: Spans that came in.
    note: >-
      The outcome is `judged`, `other`, `repeated` or `unjudged`. The last is a fault of ours, which the log
      names, and those spans pass without attributes.
    attributes: [ref: steadyspan.gateway.outcome]
  - name: steadyspan.gateway.traces.closed
    instrument: counter
    unit: "{trace}"
    stability: development
    brief: Verdicts that no span carries, because a trace expired, was evicted, or had spans or content after its root.
    note: >-
      The outcome is `expired`, `evicted` (raise a limit) or `late` (batches are out of order, or logs follow
      spans).
    attributes: [ref: steadyspan.gateway.outcome]
  - name: steadyspan.gateway.step_logs.dropped
    instrument: counter
    unit: "{log}"
    stability: development
    brief: Traces whose steps were dropped for lack of room, after a `partial` report.
    note: >-
      Raise `--max-memory-mib`.
  - name: steadyspan.gateway.records.dropped
    instrument: counter
    unit: "{record}"
    stability: development
    brief: Log records and spans of its own that could not be exported.
    note: >-
      The backend takes no logs, rejects some, or was down while over 20,000 waited.
  - name: steadyspan.gateway.content.dropped
    instrument: counter
    unit: "{record}"
    stability: development
    brief: Content from log records that was given up for lack of room, before its span came.
    note: >-
      Raise `--max-memory-mib`.
  - name: steadyspan.gateway.alarms.dropped
    instrument: counter
    unit: "{alarm}"
    stability: development
    brief: Alarms that were over the webhook's rate limit, or that it did not take.
  - name: steadyspan.gateway.requests.open
    instrument: gauge
    unit: "{request}"
    stability: development
    brief: Requests in flight.
  - name: steadyspan.gateway.traces.open
    instrument: gauge
    unit: "{trace}"
    stability: development
    brief: Traces with steps that no report covers yet.
  - name: steadyspan.gateway.step_logs.size
    instrument: gauge
    unit: By
    stability: development
    brief: All memory held for runs. Its limit is `--max-memory-mib`.
