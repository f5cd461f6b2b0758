rule_files: [rules.yml]

tests:
  - name: a burst that first shows as a new series fires, summed over replicas, and then clears
    interval: 1m
    input_series:
      - series: steadyspan_runs_total{steadyspan_service="shop", steadyspan_state="stable", steadyspan_instance="a"}
        values: 1000+1x200
      - series: steadyspan_runs_total{steadyspan_service="shop", steadyspan_state="unstable", steadyspan_pattern="retry_storm", steadyspan_suspect_tool="run_sql", steadyspan_instance="a"}
        values: _x100 4x100
      - series: steadyspan_runs_total{steadyspan_service="shop", steadyspan_state="unstable", steadyspan_pattern="retry_storm", steadyspan_suspect_tool="run_sql", steadyspan_instance="b"}
        values: _x100 6 stale # This replica stops at once.
    alert_rule_test:
      - {eval_time: 99m, alertname: AgentRunsUnstable}
      - eval_time: 110m
        alertname: AgentRunsUnstable
        exp_alerts:
          - exp_labels: {severity: page, steadyspan_service: shop}
            exp_annotations: {summary: 25% of the runs of shop were unstable in 30 minutes.}
      - eval_time: 110m
        alertname: AgentRetryStorm
        exp_alerts:
          - exp_labels: {severity: ticket, steadyspan_service: shop, steadyspan_suspect_tool: run_sql}
            exp_annotations: {summary: 10 runs of shop kept retrying run_sql in 30 minutes.}
      - {eval_time: 135m, alertname: AgentRunsUnstable}
      - {eval_time: 135m, alertname: AgentRetryStorm}

  - name: a few bad runs on a quiet service, or a small share on a busy one, page nobody
    interval: 1m
    input_series:
      - &idle-gateway
        series: steadyspan_gateway_traces_open
        values: 0x30
      - series: steadyspan_runs_total{steadyspan_service="quiet", steadyspan_state="unstable", steadyspan_pattern="retry_storm"}
        values: _x5 4x60
      - series: steadyspan_runs_total{steadyspan_service="busy", steadyspan_state="unstable", steadyspan_pattern="tool_loop"}
        values: 0+1x60
      - series: steadyspan_runs_total{steadyspan_service="busy", steadyspan_state="warning", steadyspan_pattern="retry_storm"}
        values: 0+50x60
    alert_rule_test:
      - {eval_time: 20m, alertname: AgentRunsUnstable}
      - {eval_time: 20m, alertname: AgentRetryStorm}

  - name: a storm without a tool names the model
    interval: 1m
    input_series:
      - *idle-gateway
      - series: steadyspan_runs_total{steadyspan_service="shop", steadyspan_state="unstable", steadyspan_pattern="retry_storm"}
        values: _x5 7x20
    alert_rule_test:
      - eval_time: 15m
        alertname: AgentRetryStorm
        exp_alerts:
          - exp_labels: {severity: ticket, steadyspan_service: shop}
            exp_annotations: {summary: 7 runs of shop kept retrying the model in 30 minutes.}

  - name: only the last hour's waste counts
    interval: 1m
    input_series:
      - series: steadyspan_cost_wasted_total{steadyspan_service="old"}
        values: 500+0.1x120
      - series: steadyspan_cost_wasted_total{steadyspan_service="shop"}
        values: 0+0.25x120
    alert_rule_test:
      - eval_time: 120m
        alertname: AgentSpendWasted
        exp_alerts:
          - exp_labels: {severity: ticket, steadyspan_service: shop}
            exp_annotations: {summary: The agents of shop wasted $15.00 in an hour.}

  - name: old counts that move to another Collector are not new
    interval: 1m
    input_series:
      - series: steadyspan_runs_total{steadyspan_service="shop", steadyspan_state="unstable", steadyspan_instance="a", pod="old"}
        values: 50x100 stale
      - series: steadyspan_runs_total{steadyspan_service="shop", steadyspan_state="unstable", steadyspan_instance="a", pod="new"}
        values: _x100 50x20
    alert_rule_test:
      - {eval_time: 110m, alertname: AgentRunsUnstable}

  - name: a tool that starts to fail fires for its cause, summed over replicas, and then clears
    interval: 1m
    input_series:
      - series: steadyspan_calls_total{steadyspan_service="shop", gen_ai_tool_name="pay", steadyspan_instance="a"}
        values: 9000+2x200
      - series: steadyspan_calls_total{steadyspan_service="shop", gen_ai_tool_name="pay", steadyspan_instance="b"}
        values: 9000+2x200
      - series: steadyspan_calls_failed_total{steadyspan_service="shop", gen_ai_tool_name="pay", steadyspan_error_cause="permission", steadyspan_instance="a"}
        values: _x100 15x100
      - series: steadyspan_calls_failed_total{steadyspan_service="shop", gen_ai_tool_name="pay", steadyspan_error_cause="permission", steadyspan_instance="b"}
        values: _x100 15x100
    alert_rule_test:
      - {eval_time: 99m, alertname: AgentToolFailing}
      - eval_time: 110m
        alertname: AgentToolFailing
        exp_alerts:
          - exp_labels: {severity: ticket, steadyspan_service: shop, gen_ai_tool_name: pay, steadyspan_error_cause: permission}
            exp_annotations: {summary: 25% of the calls of pay in shop failed with permission in 30 minutes.}
      - {eval_time: 135m, alertname: AgentToolFailing}

  - name: failing tests, a few failed calls, or a small share of many raise nothing
    interval: 1m
    input_series:
      - *idle-gateway
      - series: steadyspan_calls_total{gen_ai_tool_name="bash"}
        values: _x5 1000x30
      - series: steadyspan_calls_failed_total{gen_ai_tool_name="bash", steadyspan_error_cause="check_failed"}
        values: _x5 500x30
      - series: steadyspan_calls_failed_total{gen_ai_tool_name="bash", steadyspan_error_cause="timeout"}
        values: _x5 50x30
      - series: steadyspan_calls_total{gen_ai_tool_name="rare"}
        values: _x5 19x30
      - series: steadyspan_calls_failed_total{gen_ai_tool_name="rare", steadyspan_error_cause="timeout"}
        values: _x5 19x30
    alert_rule_test:
      - {eval_time: 20m, alertname: AgentToolFailing}

  - name: what was counted before the rules were loaded is not new, though one target is scraped late
    interval: 1m
    input_series:
      - series: steadyspan_runs_total{steadyspan_service="shop", steadyspan_state="unstable", steadyspan_pattern="retry_storm", steadyspan_instance="a"}
        values: 900x70
      - series: steadyspan_cost_wasted_total{steadyspan_service="shop", steadyspan_instance="b"}
        values: _ 500x70
      - series: steadyspan_calls_total{gen_ai_tool_name="pay", steadyspan_instance="b"}
        values: _ 900x70
      - series: steadyspan_calls_failed_total{gen_ai_tool_name="pay", steadyspan_error_cause="timeout", steadyspan_instance="b"}
        values: _ 800x70
    promql_expr_test:
      - {eval_time: 70m, expr: "count_over_time(ALERTS[2h])"}

  - name: after a first scrape that comes long after the rules, only growth counts
    interval: 1m
    input_series:
      - series: steadyspan_runs_total{steadyspan_service="shop", steadyspan_state="unstable", steadyspan_pattern="retry_storm", steadyspan_instance="a"}
        values: _x20 900x9 906x20
    alert_rule_test:
      - {eval_time: 29m, alertname: AgentRetryStorm}
      - eval_time: 40m
        alertname: AgentRetryStorm
        exp_alerts:
          - exp_labels: {severity: ticket, steadyspan_service: shop}
            exp_annotations: {summary: 6 runs of shop kept retrying the model in 30 minutes.}

  - name: a burst after hours without any series is new
    interval: 1m
    input_series:
      - series: steadyspan_runs_total{steadyspan_service="job", steadyspan_state="stable", steadyspan_instance="a"}
        values: 1 stale
      - series: steadyspan_runs_total{steadyspan_service="job", steadyspan_state="unstable", steadyspan_instance="b"}
        values: _x180 8 stale
    alert_rule_test:
      - eval_time: 190m
        alertname: AgentRunsUnstable
        exp_alerts:
          - exp_labels: {severity: page, steadyspan_service: job}
            exp_annotations: {summary: 100% of the runs of job were unstable in 30 minutes.}
