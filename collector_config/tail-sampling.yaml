# Keeps every trace that is flagged or failed, and a sample of the rest.
#
#   otelcol --config hop.yaml --config tail-sampling.yaml
#
# Undecided spans wait in memory, so a crash of this Collector loses them.

processors:
  tail_sampling:
    # A trace is kept from the moment that one span matches. It is given up only once its root has come:
    # the default, 30 s after the first span, is long before most agents go wrong.
    sampling_strategy: span-ingest
    decision_wait: 6h
    decision_wait_after_root_received: 10s
    num_traces: 200_000
    decision_cache:
      sampled_cache_size: 1_000_000
      # Frees a dropped trace at once, and forgets it, so that work which outlives its root can still be kept.
      non_sampled_cache_size: 1
    policies:
      - name: flagged
        type: string_attribute
        string_attribute:
          key: steadyspan.state
          values: [unstable, warning]
      - name: failed
        type: ottl_condition
        ottl_condition:
          error_mode: ignore
          span:
            - span.attributes["steadyspan.scope"] == "run" and span.status.code == STATUS_CODE_ERROR
      - name: sample
        type: probabilistic
        probabilistic:
          sampling_percentage: ${env:SAMPLE_PERCENT:-5}

service:
  pipelines:
    traces/out:
      processors: [tail_sampling, transform/fit]
