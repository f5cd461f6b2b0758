# The thresholds are starting points. `promtool test rules rules_test.yml` checks a change.
groups:
  - name: steadyspan
    rules:
      # Without the scrape's labels, a series counts once even if it is scraped twice, or moves to another Collector.
      - record: steadyspan:runs:total
        expr: |
          max by (steadyspan_instance, steadyspan_service, gen_ai_agent_name, steadyspan_state, steadyspan_pattern,
                  steadyspan_suspect_tool, steadyspan_suspect_error_type, steadyspan_failed) (steadyspan_runs_total)
      - record: steadyspan:cost_wasted:total
        expr: |
          max by (steadyspan_instance, steadyspan_service, gen_ai_agent_name, steadyspan_state, steadyspan_pattern,
                  steadyspan_suspect_tool, steadyspan_suspect_error_type, steadyspan_failed) (steadyspan_cost_wasted_total)
      - record: steadyspan:calls:total
        expr: max by (steadyspan_instance, steadyspan_service, gen_ai_tool_name) (steadyspan_calls_total)
      - record: steadyspan:calls_failed:total
        expr: |
          max by (steadyspan_instance, steadyspan_service, gen_ai_tool_name, steadyspan_error_cause) (steadyspan_calls_failed_total)

      # What the rules find when they first see steadyspan was counted before, at an unknown time. That is two
      # evaluations, as the first may come before every target has been scraped.
      - record: steadyspan:evaluations
        expr: max(last_over_time(steadyspan:evaluations[1h])) + 1 or group({__name__=~"steadyspan_.+"})
      - record: steadyspan:runs:at_start
        expr: steadyspan:runs:total and on () steadyspan:evaluations <= 2
      - record: steadyspan:cost_wasted:at_start
        expr: steadyspan:cost_wasted:total and on () steadyspan:evaluations <= 2
      - record: steadyspan:calls:at_start
        expr: steadyspan:calls:total and on () steadyspan:evaluations <= 2
      - record: steadyspan:calls_failed:at_start
        expr: steadyspan:calls_failed:total and on () steadyspan:evaluations <= 2

      # increase() would miss each series' first value, and a new kind of failure is a new series. Ours never
      # reset, so the growth is the latest value less the one before the window or at the start, if there was one.
      - record: steadyspan:runs:increase30m
        expr: |
          sum without (steadyspan_instance) (
            max_over_time(steadyspan:runs:total[30m])
            - (max_over_time(steadyspan:runs:total[1h] offset 30m) or min_over_time(steadyspan:runs:at_start[30m]))
            or max_over_time(steadyspan:runs:total[30m])
          )
      - record: steadyspan:cost_wasted:increase1h
        expr: |
          sum by (steadyspan_service) (
            max_over_time(steadyspan:cost_wasted:total[1h])
            - (max_over_time(steadyspan:cost_wasted:total[1h] offset 1h) or min_over_time(steadyspan:cost_wasted:at_start[1h]))
            or max_over_time(steadyspan:cost_wasted:total[1h])
          )
      - record: steadyspan:calls:increase30m
        expr: |
          sum without (steadyspan_instance) (
            max_over_time(steadyspan:calls:total[30m])
            - (max_over_time(steadyspan:calls:total[1h] offset 30m) or min_over_time(steadyspan:calls:at_start[30m]))
            or max_over_time(steadyspan:calls:total[30m])
          )
      - record: steadyspan:calls_failed:increase30m
        expr: |
          sum without (steadyspan_instance) (
            max_over_time(steadyspan:calls_failed:total[30m])
            - (max_over_time(steadyspan:calls_failed:total[1h] offset 30m) or min_over_time(steadyspan:calls_failed:at_start[30m]))
            or max_over_time(steadyspan:calls_failed:total[30m])
          )

      - alert: AgentRunsUnstable
        expr: |
          (sum by (steadyspan_service) (steadyspan:runs:increase30m{steadyspan_state="unstable"}) >= 5)
          / sum by (steadyspan_service) (steadyspan:runs:increase30m) > 0.1
        for: 5m
        labels:
          severity: page
        annotations:
          summary: '{{ $value | humanizePercentage }} of the runs of {{ $labels.steadyspan_service }} were unstable in 30 minutes.'

      - alert: AgentRetryStorm
        expr: |
          sum by (steadyspan_service, steadyspan_suspect_tool) (
            steadyspan:runs:increase30m{steadyspan_state="unstable", steadyspan_pattern="retry_storm"}
          ) >= 5
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: '{{ $value }} runs of {{ $labels.steadyspan_service }} kept retrying {{ or $labels.steadyspan_suspect_tool "the model" }} in 30 minutes.'

      # Tests and builds that fail are part of an agent's work.
      - alert: AgentToolFailing
        expr: |
          (steadyspan:calls_failed:increase30m{steadyspan_error_cause!="check_failed"} >= 20)
          / ignoring (steadyspan_error_cause) group_left steadyspan:calls:increase30m > 0.1
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls of {{ or $labels.gen_ai_tool_name "unnamed tools" }} in {{ $labels.steadyspan_service }} failed with {{ $labels.steadyspan_error_cause }} in 30 minutes.'

      - alert: AgentSpendWasted
        expr: steadyspan:cost_wasted:increase1h > 10
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: 'The agents of {{ $labels.steadyspan_service }} wasted ${{ $value | printf "%.2f" }} in an hour.'
