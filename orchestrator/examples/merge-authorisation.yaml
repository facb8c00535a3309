#            ┌─ ci ─────┐
#  publish ──┤          ├── both ─ merge
#     ↑      └─ review ─┘
#     └── rework, from either gate
id: merge-authorisation
name: Merge authorisation
description: CI and a maintainer must both pass the very commit that is merged. Rework publishes a new one.

input_schema:
  type: object
  required: [repository, pull_number]
  properties:
    repository: {type: string, title: Repository, examples: [example/app]}
    pull_number: {type: integer, title: Pull request, examples: [42]}

# A new run for the same pull request withdraws the one that is waiting.
replace_waiting: "{repository}#{pull_number}"

nodes:
  # A stand-in for your own tool, which would push a commit. Like a commit's hash, this key is new in each round.
  - id: publish
    type: tool
    label: Publish a head
    config:
      tool_name: set
      params: {repository: "{repository}", pull_number: "{pull_number}", head_sha: "{$idempotency_key}"}

  # CI reports to POST /api/results, naming this gate and the subject.
  - id: ci
    type: external_gate
    label: CI's verdict
    config:
      prompt: "Do the checks pass on {head_sha}?"
      subject_binding: &head
        type: pull_request
        repository: {from_node_output: {node_id: publish, output_id: repository}}
        pull_request: {from_node_output: {node_id: publish, output_id: pull_number}}
        revision: {from_node_output: {node_id: publish, output_id: head_sha}}

  - id: review
    type: human_gate
    label: Maintainer's approval
    config:
      prompt: "Merge {repository}#{pull_number} at {head_sha}?"
      subject_binding: *head
      approvers: [{type: role, value: maintainer}]
      # A form with no fields: the maintainer says yes or no, and can change nothing.
      form: {type: object, properties: {}}
      rejection_outcomes: [rejected, rework]

  - id: both
    type: merge
    label: Wait for both
    config: {require: all}

  # It reads the revision from the approval's record, which nothing else can write.
  - id: merge
    type: tool
    label: Merge that head
    config: {tool_name: set, params: {merged: "{approval_review.subject.revision}"}}

edges:
  - {source: publish, target: ci}
  - {source: publish, target: review}
  - {source: ci, target: both}
  - {source: review, target: both}
  - {source: both, target: merge}

  - {source: ci, target: publish, outcome: changes_requested, max_loops: 5}
  - {source: review, target: publish, outcome: rework, max_loops: 5}
