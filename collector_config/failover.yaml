# While steadyspan is down, spans go straight to the backend without verdicts, instead of waiting for it.
#
#   otelcol-contrib --config hop.yaml --config failover.yaml
#
# Not run by the tests: the failover connector is not in builder.yaml. haproxy.cfg does the same job, and is.

connectors:
  failover:
    priority_levels: [[traces/steadyspan], [traces/direct]]
    retry_interval: 30s
    sending_queue: &on-disk
      enabled: true
      storage: file_storage
      num_consumers: 1
  failover/logs:
    priority_levels: [[logs/steadyspan], [logs/direct]]
    retry_interval: 30s
    sending_queue: *on-disk

exporters:
  otlp_grpc/steadyspan:
    # The connector acts on returned errors, which a queue or retries would hide from it.
    timeout: 5s
    retry_on_failure:
      enabled: false
    sending_queue:
      enabled: false

service:
  pipelines:
    traces/in:
      exporters: [failover]
    traces/steadyspan:
      receivers: [failover]
      exporters: [otlp_grpc/steadyspan]
    traces/direct:
      receivers: [failover]
      exporters: [otlp_grpc/backend]
    logs/in:
      exporters: [failover/logs]
    logs/steadyspan:
      receivers: [failover/logs]
      exporters: [otlp_grpc/steadyspan]
    logs/direct:
      receivers: [failover/logs]
      exporters: [otlp_grpc/backend]
