# Scale-out, first half: applications -> this Collector -> Kafka, with all of a trace in one partition.
# It holds no state, so run as many as you need. Create both topics first, with the same number of partitions,
# and several for each replica:
#
#   for topic in otlp_spans otlp_logs; do
#     kafka-topics.sh --bootstrap-server HOST:9092 --create --topic $topic --partitions 12 \
#       --config max.message.bytes=33554432
#   done
#   KAFKA_BROKER=HOST:9092 otelcol --config kafka-front.yaml

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:4317
        max_recv_msg_size_mib: 20
      http:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:4318

exporters:
  kafka:
    brokers: ["${env:KAFKA_BROKER:-127.0.0.1:9092}"]
    partition_traces_by_id: true
    partition_logs_by_trace_id: true
    timeout: 30s
    producer:
      required_acks: -1 # All replicas in sync.
      compression: zstd
      max_message_bytes: 33554432
    sending_queue:
      enabled: false # The application is answered only once Kafka has its spans.

service:
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [kafka]
    logs:
      receivers: [otlp]
      exporters: [kafka]
