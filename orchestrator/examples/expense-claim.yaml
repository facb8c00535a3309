id: expense-claim
name: Expense claim
description: A claim is paid once the shared finance policy has approved it.

input_schema:
  type: object
  required: [amount, trip]
  properties:
    amount: {type: number, title: Amount, exclusiveMinimum: 0, examples: [800]}
    trip: {type: string, title: Trip, minLength: 1, examples: [Trade fair]}

nodes:
  - id: finance
    type: workflow
    label: Ask finance
    config:
      workflow: finance-policy
      input: {amount: "{amount}", purpose: "Expense claim for {trip}"}
      keep: [amount]

  # A stand-in for your own tool. It reads the amount that finance approved, which may be an edited one.
  - id: book
    type: tool
    label: Pay the claim
    config: {tool_name: set, params: {booked: "{finance.amount}"}}

edges:
  - {source: finance, target: book}
