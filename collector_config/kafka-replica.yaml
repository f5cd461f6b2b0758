# Scale-out, second half: Kafka -> this Collector -> its own steadyspan -> this Collector -> your backend.
#
#   HOSTNAME=$(hostname) KAFKA_BROKER=HOST:9092 BACKEND_ENDPOINT=HOST:4317 \
#     otelcol --config hop.yaml --config kafka-replica.yaml
#
# HOSTNAME, which containers already have, must differ between replicas. Otherwise a trace's log records can
# go to another replica than its spans, and pass unread.
#
# Nothing is queued here. A message is marked done only once the backend has it, so a replica can be lost,
# disk and all, and the others take over its partitions. If only its steadyspan dies, they wait for it.
# A partition is worked through one message at a time, so more partitions give more throughput.

receivers:
  kafka:
    brokers: ["${env:KAFKA_BROKER:-127.0.0.1:9092}"]
    group_id: steadyspan
    # Spans and log records each have a consumer. `range` deals out each topic in the order of the clients' ids,
    # so both get the same partitions. The colon keeps that order where one name is the start of another.
    group_rebalance_strategies: [range]
    client_id: "steadyspan-${env:HOSTNAME}:"
    initial_offset: earliest
    message_marking:
      after: true
      on_permanent_error: true # Or one undecodable message would block its partition for good.
    error_backoff:
      enabled: true
      initial_interval: 1s
      max_interval: 5s
      multiplier: 2
      max_elapsed_time: 0

exporters:
  otlp_grpc/steadyspan:
    retry_on_failure:
      enabled: false
    sending_queue:
      enabled: false
  otlp_grpc/backend:
    retry_on_failure:
      enabled: false
    sending_queue: # Only to split a large message. Its sender waits, and hears of any error.
      storage: null
      wait_for_result: true
      num_consumers: 100
      batch:
        min_size: 0

service:
  extensions: []
  pipelines:
    traces/in:
      receivers: [kafka]
    logs/in:
      receivers: [kafka]
