id: temporary-access
name: Temporary access
description: A team lead grants access for some hours. It is revoked however the run ends, even if it is cancelled.

input_schema:
  type: object
  required: [user, system]
  properties:
    user: {type: string, title: For whom, minLength: 1, examples: [maintainer]}
    system: {type: string, title: System, enum: [Production database, Billing]}
    duration: {type: string, title: For how long, enum: [1m, 1h, 4h], default: 4h}

nodes:
  - id: approve
    type: human_gate
    label: Approve the access
    config:
      prompt: "Give {user} access to {system} for {duration}?"
      show: [user, system, duration]
      approvers: [{type: role, value: team-lead}]
      exclude: ["{user}"]
      form:
        type: object
        properties:
          duration: {type: string, title: For how long, enum: [1m, 1h, 4h]}

  # `grant` and `revoke` are stand-ins for your own tools.
  - id: grant
    type: tool
    label: Grant it
    config: {tool_name: set, params: {granted: "{user}"}}

  - id: wait
    type: delay
    label: Leave it in place
    config: {seconds: "{duration}"}

edges:
  - {source: approve, target: grant}
  - {source: grant, target: wait}

finally:
  nodes:
    - {id: was_granted, type: condition, config: {expression: "'grant' in ended.began"}}
    - id: revoke
      type: tool
      label: Revoke it
      config: {tool_name: set, params: {revoked: "{user}"}, retry: {max_attempts: 5}}
  edges:
    - {source: was_granted, target: revoke, outcome: true}
