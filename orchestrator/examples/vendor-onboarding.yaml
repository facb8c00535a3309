id: vendor-onboarding
name: Vendor onboarding
description: Legal approves a vendor, whose account opens once another service says that the contract is signed.

input_schema:
  type: object
  required: [vendor]
  properties:
    vendor: {type: string, title: Vendor number, minLength: 1, examples: [V-100]}

nodes:
  - id: approve
    type: human_gate
    label: Approve the vendor
    config:
      prompt: "Take on the vendor {vendor}?"
      show: [vendor]
      approvers: [{type: role, value: legal}]
      form:
        type: object
        properties:
          note: {type: string, title: Note}

  # The signal may come before legal has approved: it is then kept. Send it with a key of the user `ci`:
  #   orchestrator signal send contract-signed V-100 --data '{"document": "C-2041"}'
  - id: contract
    type: signal
    label: The contract
    config:
      name: contract-signed
      key: "{vendor}"
      deadline_seconds: 14d
      schema:
        type: object
        required: [document]
        properties:
          document: {type: string}

  # A stand-in for your own tool.
  - id: open_account
    type: tool
    label: Open the account
    config: {tool_name: set, params: {account: "{vendor}", under: "{contract.document}"}}

edges:
  - {source: approve, target: contract}
  - {source: contract, target: open_account}
