# Scale-out without Kafka: spans go by trace id to the replicas behind one DNS name (a headless Service, say).
# Each replica is a `steadyspan serve --grpc 0.0.0.0:14317` that exports to a Collector's port 24317.
#
#   GATEWAY_HOSTS=steadyspan.example.svc otelcol-contrib --config hop.yaml --config load-balancing.yaml
#
# Not run by the tests: the load-balancing exporter is not in builder.yaml. The Kafka pair is.

exporters:
  load_balancing:
    routing_key: traceID
    resolver:
      dns:
        hostname: ${env:GATEWAY_HOSTS}
        port: "14317"
    # The queue and the retries sit in front of the routing, so a lost replica's spans are routed again.
    timeout: 60s
    retry_on_failure:
      enabled: true
      initial_interval: 1s
      max_interval: 5s
      max_elapsed_time: 0
    sending_queue:
      enabled: true
      storage: file_storage
      num_consumers: 1
      queue_size: 100_000
    protocol:
      otlp:
        tls:
          insecure: true
        timeout: 60s
        retry_on_failure:
          enabled: false
        sending_queue:
          enabled: false

service:
  pipelines:
    traces/in:
      exporters: [load_balancing]
    logs/in:
      exporters: [load_balancing]
