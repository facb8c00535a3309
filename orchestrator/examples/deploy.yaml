id: deploy
name: Deploy
description: A maintainer approves a deploy. Only one at a time rolls out to each environment, and the others queue.

input_schema:
  type: object
  required: [release, environment]
  properties:
    release: {type: string, title: Release, minLength: 1, examples: [v1.4.2]}
    environment: {type: string, title: Environment, enum: [staging, production]}

nodes:
  - id: approve
    type: human_gate
    label: Approve the deploy
    config:
      prompt: "Deploy {release} to {environment}?"
      show: [release, environment]
      approvers: [{type: role, value: maintainer}]
      form:
        type: object
        properties:
          note: {type: string, title: Note for the change log}

  # The child holds the turn, so a deploy that still waits for approval holds up no other.
  - id: rollout
    type: workflow
    label: Roll out
    config:
      input: {release: "{release}", environment: "{environment}"}
      keep: [deployed]
      workflow:
        concurrency: {key: "{environment}", limit: 1}
        nodes:
          # A stand-in for your own tool.
          - id: install
            type: tool
            label: Install the release
            config: {tool_name: set, params: {deployed: "{release}"}}
          - id: settle
            type: delay
            label: Let it settle
            config: {seconds: 30s}
        edges:
          - {source: install, target: settle}

edges:
  - {source: approve, target: rollout}
