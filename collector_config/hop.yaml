# applications -> this Collector -> steadyspan -> this Collector -> your backend
#
#   steadyspan serve --export http://127.0.0.1:24317 --export-protocol grpc
#   BACKEND_ENDPOINT=HOST:4317 otelcol --config hop.yaml
#
# Both legs queue on disk and retry without end, so an acknowledged span outlives a crash of any part.
# The queues, in QUEUE_DIRECTORY, hold whole spans, prompts included.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:4317
        max_recv_msg_size_mib: 20 # As much as over HTTP. Spans with content soon pass the default of 4.
      http:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:4318
  otlp/return:
    # Merging and our attributes make a request larger, and one that is refused for its size is dropped.
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:24317
        max_recv_msg_size_mib: 128
      http:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:24318
        max_request_body_size: 134217728

processors:
  memory_limiter:
    check_interval: 1s
    limit_percentage: 80
    spike_limit_percentage: 20
  # The backend's exporter would drop a span or record that is larger than a batch. So, once it has been judged,
  # its longest texts are cut until it fits. 100,000 bytes are left for its ids, resource and scope.
  # The Collector can measure only JSON, so escapes and long numbers are first brought down to their size in OTLP.
  transform/fit:
    error_mode: silent # JSON has no NaN. A span with one goes on as it is.
    trace_statements:
      - conditions:
          - Len(String(span.attributes)) + Len(span.status.message) > ${env:BACKEND_MAX_BYTES:-4190000} - 100000
        statements:
          - set(span.cache["json"], String(span.attributes))
          - replace_pattern(span.cache["json"], "\\\\(u00..|.)", "x")
          - replace_pattern(span.cache["json"], "(\"[^\"]*\")|([-.0-9e]{10})[-.0-9e]+", "$$1$$2")
            where Len(span.cache["json"]) < 2 * ${env:BACKEND_MAX_BYTES:-4190000}
            and IsMatch(span.cache["json"], "\":\\[-?[0-9]") # It is slow, so only for a list of numbers that may fit.
          # Unless this is set, nothing is cut.
          - set(span.cache["room"], ${env:BACKEND_MAX_BYTES:-4190000} - 110000)
            where Len(span.cache["json"]) + Len(span.status.message) > ${env:BACKEND_MAX_BYTES:-4190000} - 100000
          - set(span.status.message, Concat([Substring(span.status.message, 0, 9995, true), "[cut]"], ""))
            where span.cache["room"] != nil and Len(span.status.message) > 10000
          - set(span.attributes["gen_ai.input.messages"], String(span.attributes["gen_ai.input.messages"]))
            where span.cache["room"] != nil and span.attributes["gen_ai.input.messages"] != nil
          - truncate_all(span.attributes, 1000000, true, "[cut]") where Len(String(span.attributes)) > span.cache["room"]
          - truncate_all(span.attributes, 1000, true, "[cut]") where Len(String(span.attributes)) > span.cache["room"]
          - keep_matching_keys(span.attributes, "^steadyspan[.]|[.](name|id|kind|type|model|usage|token_count)([.]|$$)")
            where Len(String(span.attributes)) > span.cache["room"]
      - shared_cache: true # Each event gets the room that its span and the events before it have left.
        statements:
          - set(spanevent.cache["room"], ${env:BACKEND_MAX_BYTES:-4190000} - 100000 - Len(span.status.message))
            where spanevent.cache["span"] != span.span_id.string
          - set(spanevent.cache["json"], "")
          - set(spanevent.cache["json"], String(span.attributes)) where spanevent.cache["span"] != span.span_id.string
          - set(spanevent.cache["span"], span.span_id.string)
          - replace_pattern(spanevent.cache["json"], "\\\\(u00..|.)", "x")
          - set(spanevent.cache["room"], spanevent.cache["room"] - Len(spanevent.cache["json"]))
          - set(spanevent.cache["json"], "")
          - set(spanevent.cache["json"], String(spanevent.attributes))
          - replace_pattern(spanevent.cache["json"], "\\\\(u00..|.)", "x")
          - truncate_all(spanevent.attributes, 1000, true, "[cut]") where Len(spanevent.cache["json"]) > spanevent.cache["room"]
          - set(spanevent.cache["json"], String(spanevent.attributes)) where Len(spanevent.cache["json"]) > spanevent.cache["room"]
          - clear(spanevent.attributes) where Len(spanevent.cache["json"]) > spanevent.cache["room"]
          - set(spanevent.cache["room"], spanevent.cache["room"] - Len(spanevent.cache["json"]))
            where Len(spanevent.attributes) > 0
    log_statements:
      - conditions:
          - Len(String(log.attributes)) + Len(log.body.string) > ${env:BACKEND_MAX_BYTES:-4190000} - 100000
        statements:
          - set(log.cache["both"], [log.attributes, log.body])
          - set(log.cache["json"], String(log.cache["both"]))
          - replace_pattern(log.cache["json"], "\\\\(u00..|.)", "x")
          - set(log.cache["large"], true) where Len(log.cache["json"]) > ${env:BACKEND_MAX_BYTES:-4190000} - 100000
          - set(log.body, Concat([Substring(log.body.string, 0, 999995, true), "[cut]"], ""))
            where log.cache["large"] == true and Len(log.body.string) > 1000000
          - set(log.cache["room"], ${env:BACKEND_MAX_BYTES:-4190000} - 100000 - Len(log.body.string)) where log.cache["large"] == true
          - set(log.attributes["gen_ai.input.messages"], String(log.attributes["gen_ai.input.messages"]))
            where log.cache["large"] == true and log.attributes["gen_ai.input.messages"] != nil
          - truncate_all(log.attributes, 1000000, true, "[cut]") where Len(String(log.attributes)) > log.cache["room"]
          - truncate_all(log.attributes, 1000, true, "[cut]") where Len(String(log.attributes)) > log.cache["room"]
          - keep_matching_keys(log.attributes, "[.](name|id|kind|type|model|usage)([.]|$$)")
            where Len(String(log.attributes)) > log.cache["room"]

exporters:
  otlp_grpc/steadyspan:
    endpoint: ${env:GATEWAY_ENDPOINT:-127.0.0.1:14317}
    tls:
      insecure: true
    timeout: 60s
    retry_on_failure: &for-ever
      initial_interval: 1s
      max_interval: 5s
      max_elapsed_time: 0
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 4_000_000_000
      num_consumers: 1 # More would reorder a run's spans.
      batch: # No max_size: a split could put a root ahead of its children.
        min_size: 1_000_000
  otlp_grpc/backend:
    endpoint: ${env:BACKEND_ENDPOINT}
    tls:
      insecure: ${env:BACKEND_INSECURE:-false}
    timeout: 30s
    retry_on_failure: *for-ever
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 4_000_000_000
      batch:
        min_size: 1_000_000
        max_size: ${env:BACKEND_MAX_BYTES:-4190000} # Most gRPC servers refuse more than 4 MiB.
  prometheus:
    endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:8889

extensions:
  file_storage:
    directory: ${env:QUEUE_DIRECTORY:-./otelcol-queue}
    create_directory: true
    fsync: true
    compaction:
      on_rebound: true # Gives the disk space back after an outage.
      directory: ${env:QUEUE_DIRECTORY:-./otelcol-queue}

service:
  extensions: [file_storage]
  pipelines:
    traces/in:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc/steadyspan]
    traces/out:
      receivers: [otlp/return]
      processors: [transform/fit]
      exporters: [otlp_grpc/backend]
    metrics:
      receivers: [otlp, otlp/return]
      exporters: [prometheus]
    logs/in: # They may hold the content of the spans.
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc/steadyspan]
    logs: # On their way out.
      receivers: [otlp/return]
      processors: [transform/fit]
      exporters: [otlp_grpc/backend]
