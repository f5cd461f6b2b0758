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
        max_size: 4_000_000 # Most gRPC servers refuse more than 4 MiB.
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
      exporters: [otlp_grpc/backend]
