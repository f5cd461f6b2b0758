# The attributes that steadyspan writes, and the two that it reads. `make docs` reads this file.
file_format: definition/2

attributes:
  - key: steadyspan.state
    type:
      members:
        - {id: stable, value: stable, stability: development, brief: "Nothing is wrong that steadyspan can see."}
        - {id: warning, value: warning, stability: development, brief: "Worth a look."}
        - {id: unstable, value: unstable, stability: development, brief: "Sure enough to stop an agent or page someone."}
    stability: development
    brief: "On a step, the agent's state as of that step. On an agent or a run, the worst state reached."
  - key: steadyspan.pattern
    type:
      members:
        - {id: retry_storm, value: retry_storm, stability: development, brief: "Tool or model calls keep failing in the same way, or replies keep being refused."}
        - {id: thrashing, value: thrashing, stability: development, brief: "The agent keeps changing things, the changes are accepted, and the same check keeps giving the same bad result."}
        - {id: context_spiral, value: context_spiral, stability: development, brief: "What each turn adds keeps accelerating, or compaction keeps failing to make room."}
        - {id: delegation_loop, value: delegation_loop, stability: development, brief: "Agents keep passing the same work to one another, or only thank one another."}
        - {id: tool_loop, value: tool_loop, stability: development, brief: "Calls keep bringing nothing new."}
        - {id: output_loop, value: output_loop, stability: development, brief: "The model keeps repeating itself, or keeps hitting its length limit."}
        - {id: budget_exhaustion, value: budget_exhaustion, stability: development, brief: "The budget that you set is spent, and nothing above explains it."}
        - {id: policy_drift, value: policy_drift, stability: development, brief: "Recent turns have left the task or every registered policy. At most a warning."}
        - {id: early_explosion, value: early_explosion, stability: development, brief: "Within three turns the context grows fivefold, to 40,000 tokens or more. At most a warning."}
        - {id: gradual_degradation, value: gradual_degradation, stability: development, brief: "The share of new material has been falling, or low, for a long stretch. At most a warning."}
        - {id: healthy, value: healthy, stability: development, brief: "No instability was seen. It does not mean that the run succeeded."}
    stability: development
    brief: "What is wrong. Where several patterns hold at once, the first in this list. A stable step has none."
  - key: steadyspan.confidence
    type: double
    stability: development
    brief: "The chance that a run flagged at this energy fails, if half of all runs do. 0 when healthy, and 1 for a spent budget. A stable step has none."
    note: "If a share f of your runs fail, multiply its odds by f / (1 - f): 0.9 is an even chance where one run in ten fails."
    examples: [0.9]
  - key: steadyspan.turn
    type: int
    stability: development
    brief: "The step's turn in its agent's sequence, from 1."
    examples: [3]
  - key: steadyspan.outcome
    type:
      members:
        - {id: ok, value: ok, stability: development, brief: "The call did its work, even if it found nothing."}
        - {id: failed, value: failed, stability: development, brief: "It did not, or the code that it ran failed."}
        - {id: pending, value: pending, stability: development, brief: "The work goes on, and the call only says so."}
    stability: development
    brief: "What happened to the call. Absent if the span has no result, exit code or error."
  - key: steadyspan.error.cause
    type:
      members:
        - {id: rate_limit, value: rate_limit, stability: development, brief: "Too many requests, or a quota is used up."}
        - {id: unavailable, value: unavailable, stability: development, brief: "The service or the network is down."}
        - {id: timeout, value: timeout, stability: development, brief: "It ran out of time."}
        - {id: permission, value: permission, stability: development, brief: "Not authorised, or blocked."}
        - {id: missing_dependency, value: missing_dependency, stability: development, brief: "A program or package is not installed."}
        - {id: not_found, value: not_found, stability: development, brief: "The file, record or element that it named does not exist."}
        - {id: invalid_input, value: invalid_input, stability: development, brief: "The tool cannot accept the call as written, as with an edit that does not apply."}
        - {id: rejected, value: rejected, stability: development, brief: "Well formed, but a rule or the state forbids it."}
        - {id: check_failed, value: check_failed, stability: development, brief: "Code, tests or a build ran and failed."}
        - {id: context_overflow, value: context_overflow, stability: development, brief: "The prompt is too long."}
        - {id: other, value: other, stability: development, brief: "Anything else."}
    stability: development
    brief: "Why the call failed. On an agent or a run whose pattern is one of failures, why those did."
  - key: steadyspan.error.fingerprint
    type: string
    stability: development
    brief: "16 hex digits of the tool and the error's message without its varying parts. The same in every run and process."
    examples: ["5f0c2a9be1d34c77"]
  - key: steadyspan.growth_ratio
    type: double
    stability: development
    brief: "The turn's context against what it was expected to be by now. Absent if tokens are unknown."
    examples: [1.02]
  - key: steadyspan.energy
    type: double
    stability: development
    brief: "How near the agent's longest stretch of like attempts is to an alarm. 0 is calm, and 10 is `unstable` by default."
    examples: [2.5]
  - key: steadyspan.drift
    type: double
    stability: development
    brief: "How far recent turns are from the task or policy, from 0 to 1. Absent without content."
    examples: [0.2]
  - key: steadyspan.redundancy
    type: double
    stability: development
    brief: "The share of the reply that the agent has said before, from 0 to 1. Absent without content."
    examples: [0.1]
  - key: steadyspan.scope
    type:
      members:
        - {id: agent, value: agent, stability: development, brief: "One invocation of an agent, without the agents that it called."}
        - {id: run, value: run, stability: development, brief: "Everything under a local root span. Each root has it, and so has a `steadyspan.verdict` span with which the gateway corrects one."}
    stability: development
    brief: "What the span's verdict covers."
  - key: steadyspan.recovered
    type: boolean
    stability: development
    brief: "Whether the agent that reached the worst state went on to make progress, and was stable by the end."
  - key: steadyspan.turns
    type: int
    stability: development
    brief: "Model calls, each counted once."
    examples: [12]
  - key: steadyspan.tokens.input
    type: int
    stability: development
    brief: "Input tokens, cached ones included."
    examples: [16500]
  - key: steadyspan.tokens.output
    type: int
    stability: development
    brief: "Output tokens."
    examples: [560]
  - key: steadyspan.tokens.wasted
    type: int
    stability: development
    brief: "Tokens spent from the suspect's onset until progress resumed, and likewise in any later trouble."
    examples: [12000]
  - key: steadyspan.signals
    type: string[]
    stability: development
    brief: "What could be seen: any of `tokens`, `tools` and `content`, and `partial` if spans were missing."
    examples: [[tokens, tools]]
  - key: steadyspan.evidence
    type: string
    stability: development
    brief: "One sentence on what was seen, unless stable."
    examples: [run_sql failed 9 times with the same error (the service is unavailable).]
  - key: steadyspan.suggestion
    type: string
    stability: development
    brief: "One sentence on what to change, unless stable."
    examples: ["Add backoff to run_sql, with a retry limit."]
  - key: steadyspan.suspect.agent
    type: string
    stability: development
    brief: "Who began the trouble. The suspect is given if the span is not stable, or failed."
    examples: [analyst]
  - key: steadyspan.suspect.tool
    type: string
    stability: development
    brief: "The tool of the step that began it."
    examples: [run_sql]
  - key: steadyspan.suspect.turn
    type: int
    stability: development
    brief: "The turn of the onset, not of the alarm."
    examples: [4]
  - key: steadyspan.suspect.span_id
    type: string
    stability: development
    brief: "The hex id of that step's span."
    examples: [548667af3587cef4]
  - key: steadyspan.suspect.error_type
    type:
      members:
        - {id: perception_misidentification, value: perception.misidentification, stability: development}
        - {id: perception_grounding, value: perception.grounding, stability: development}
        - {id: reasoning_hallucination, value: reasoning.hallucination, stability: development}
        - {id: reasoning_inference, value: reasoning.inference, stability: development}
        - {id: reasoning_calculation, value: reasoning.calculation, stability: development}
        - {id: reasoning_task_misunderstanding, value: reasoning.task_misunderstanding, stability: development}
        - {id: planning_ineffective_plan, value: planning.ineffective_plan, stability: development}
        - {id: planning_goal_drift, value: planning.goal_drift, stability: development}
        - {id: action_tool_parameters, value: action.tool_parameters, stability: development}
        - {id: action_output_format, value: action.output_format, stability: development}
        - {id: action_premature_termination, value: action.premature_termination, stability: development}
        - {id: action_repetition, value: action.repetition, stability: development}
        - {id: verification_context_loss, value: verification.context_loss, stability: development}
        - {id: verification_inadequate_check, value: verification.inadequate_check, stability: development}
        - {id: coordination_delegation, value: coordination.delegation, stability: development}
        - {id: coordination_communication, value: coordination.communication, stability: development}
        - {id: coordination_over_reliance, value: coordination.over_reliance, stability: development}
        - {id: environment_tool_failure, value: environment.tool_failure, stability: development}
        - {id: unknown, value: unknown, stability: development}
    stability: development
    brief: "The kind of error, after the Who&When Pro taxonomy (Liu et al., arXiv 2607.09996)."
  - key: steadyspan.suspect.source
    type:
      members:
        - {id: rules, value: rules, stability: development}
        - {id: model, value: model, stability: development, brief: "Only from `steadyspan enrich --findings`."}
    stability: development
    brief: What named the suspect.
  - key: steadyspan.tree.node
    type: string
    stability: development
    brief: "Set by your application in a search tree: the node of this turn or tool call. By default, the model span's id in hex."
    examples: [n7]
  - key: steadyspan.tree.parent
    type: string
    stability: development
    brief: "Set by your application on a model span in a search tree: the node that this turn grows from."
    examples: [n3]

attribute_groups:
  - id: steadyspan.span.step
    visibility: public
    stability: development
    brief: Model and tool spans
    attributes:
      - ref: steadyspan.state
      - ref: steadyspan.turn
      - ref: steadyspan.pattern
      - ref: steadyspan.confidence
  - id: steadyspan.span.model
    visibility: public
    stability: development
    brief: Model spans also
    attributes:
      - ref: steadyspan.growth_ratio
      - ref: steadyspan.energy
      - ref: steadyspan.drift
      - ref: steadyspan.redundancy
  - id: steadyspan.span.tool
    visibility: public
    stability: development
    brief: Tool spans also
    attributes:
      - ref: steadyspan.outcome
  - id: steadyspan.span.failed
    visibility: public
    stability: development
    brief: Failed model and tool spans also
    attributes:
      - ref: steadyspan.error.cause
      - ref: steadyspan.error.fingerprint
  - id: steadyspan.span.verdict
    visibility: public
    stability: development
    brief: Agent spans and the run's root
    attributes:
      - ref: steadyspan.scope
      - ref: steadyspan.state
      - ref: steadyspan.pattern
      - ref: steadyspan.confidence
      - ref: steadyspan.recovered
      - ref: steadyspan.turns
      - ref: steadyspan.tokens.input
      - ref: steadyspan.tokens.output
      - ref: steadyspan.tokens.wasted
      - ref: steadyspan.signals
      - ref: steadyspan.evidence
      - ref: steadyspan.suggestion
      - ref: steadyspan.suspect.agent
      - ref: steadyspan.suspect.tool
      - ref: steadyspan.suspect.turn
      - ref: steadyspan.suspect.span_id
      - ref: steadyspan.suspect.error_type
      - ref: steadyspan.suspect.source
      - ref: steadyspan.error.cause
      - ref: steadyspan.error.fingerprint
  - id: steadyspan.span.tree
    visibility: public
    stability: development
    brief: Read from your spans
    attributes:
      - ref: steadyspan.tree.node
      - ref: steadyspan.tree.parent
