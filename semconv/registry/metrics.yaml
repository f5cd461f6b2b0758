# The metrics that the span processor and the gateway export. tests/test_metrics.py holds the code to this file.
file_format: definition/2

attributes:
  - key: steadyspan.service
    type: string
    stability: development
    brief: The `service.name` of the application that made the run. In the gateway it differs from the resource's.
    examples: [support-bot]
  - key: steadyspan.failed
    type: boolean
    stability: development
    brief: Whether the run itself failed, going by its root's status or the `failure_attribute` setting.
  - key: steadyspan.instance
    type: string
    stability: development
    brief: A random id of the process that counts. It keeps replicas apart, and no series ever restarts from zero.
    note: >-
      Sum over it, and do not drop it.
    examples: [3fa85f64c2d1]

attribute_groups:
  - id: steadyspan.metric.agent
    visibility: internal
    attributes:
      - ref: steadyspan.instance
      - ref: steadyspan.service
      - ref: gen_ai.agent.name
      - ref: steadyspan.state
      - ref: steadyspan.pattern
  - id: steadyspan.metric.run
    visibility: internal
    attributes:
      - ref_group: steadyspan.metric.agent
      - ref: steadyspan.suspect.tool
      - ref: steadyspan.suspect.error_type
      - ref: steadyspan.failed
  - id: steadyspan.metric.call
    visibility: internal
    attributes:
      - ref: steadyspan.instance
      - ref: steadyspan.service
      - ref: gen_ai.tool.name

metrics:
  - name: steadyspan.runs
    instrument: counter
    unit: "{run}"
    stability: development
    brief: Runs that ended or expired.
    note: >-
      A run that may yet go on is counted once it is `unstable` or has been quiet for a while: 10 minutes for
      a conversation over several traces, 60 seconds for its first trace if a step failed, and 20 seconds in
      the gateway if spans or content may still come. Its agent is the suspect, or else the first to speak.
    attributes: [ref_group: steadyspan.metric.run]
  - name: steadyspan.tokens.input
    instrument: counter
    unit: "{token}"
    stability: development
    brief: Input tokens of runs, cached ones included.
    attributes: [ref_group: steadyspan.metric.run]
  - name: steadyspan.tokens.output
    instrument: counter
    unit: "{token}"
    stability: development
    brief: Output tokens of runs.
    attributes: [ref_group: steadyspan.metric.run]
  - name: steadyspan.tokens.wasted
    instrument: counter
    unit: "{token}"
    stability: development
    brief: Tokens spent from the onset of trouble to recovery or the end.
    attributes: [ref_group: steadyspan.metric.run]
  - name: steadyspan.tokens.unpriced
    instrument: counter
    unit: "{token}"
    stability: development
    brief: Tokens of models without a price, which the costs leave out.
    attributes: [ref_group: steadyspan.metric.run]
  - name: steadyspan.cost.spent
    instrument: counter
    unit: "{USD}"
    stability: development
    brief: Dollars that runs cost.
    attributes: [ref_group: steadyspan.metric.run]
  - name: steadyspan.cost.wasted
    instrument: counter
    unit: "{USD}"
    stability: development
    brief: Dollars that wasted tokens cost.
    attributes: [ref_group: steadyspan.metric.run]
  - name: steadyspan.agents
    instrument: counter
    unit: "{agent}"
    stability: development
    brief: Agent invocations within runs.
    attributes: [ref_group: steadyspan.metric.agent]
  - name: steadyspan.calls
    instrument: counter
    unit: "{call}"
    stability: development
    brief: Tool calls within runs, failed ones included.
    note: >-
      They are added with their run, so a long run's calls show when it ends.
    attributes: [ref_group: steadyspan.metric.call]
  - name: steadyspan.calls.failed
    instrument: counter
    unit: "{call}"
    stability: development
    brief: Tool calls that failed.
    attributes: [ref_group: steadyspan.metric.call, ref: steadyspan.error.cause]
  - name: steadyspan.memory
    instrument: gauge
    unit: By
    stability: development
    brief: Memory held for runs.
    note: From the span processor, whose limit is `max_memory_mib`. The gateway has `steadyspan.gateway.step_logs.size`.
    attributes: [ref: steadyspan.instance]
