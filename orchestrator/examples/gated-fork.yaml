#         ┌─ write ─ approve ─┐
#  fork ──┤                   ├── merge ─ publish
#         └─ build ───────────┘
id: gated-fork
name: Gated fork
description: Builds a release while its notes wait for review, and publishes once both are done.

defaults: {version: 1.0.0}

nodes:
  - id: fork
    type: trigger
    label: Begin the release

  - id: write
    type: tool
    label: Write the notes
    config: {tool_name: set, params: {notes: "Version {version} is out."}}

  - id: approve
    type: human_gate
    label: Review the notes
    config:
      prompt: "Publish {version} with these notes?"
      show: [notes]
      form:
        type: object
        properties:
          notes: {type: string, title: Notes, minLength: 1}

  # This branch does not wait for the gate, and its result is kept until the other arrives.
  - id: build
    type: tool
    label: Build the package
    config: {tool_name: set, params: {package: "app-{version}.tar.gz"}}

  - id: merge
    type: merge
    label: Wait for both
    config: {require: all}

  - id: publish
    type: tool
    label: Publish
    config: {tool_name: slack_message, params: {text: "{notes} Download {package}."}}

edges:
  - {source: fork, target: write}
  - {source: write, target: approve}
  - {source: approve, target: merge}

  - {source: fork, target: build}
  - {source: build, target: merge}

  - {source: merge, target: publish}
