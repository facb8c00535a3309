id: credit-note
name: Credit note
description: A credit note is issued once the shared finance policy has approved it.

input_schema:
  type: object
  required: [amount, customer]
  properties:
    amount: {type: number, title: Amount, exclusiveMinimum: 0, examples: [800]}
    customer: {type: string, title: Customer, minLength: 1, examples: [Example Ltd]}

nodes:
  - id: finance
    type: workflow
    label: Ask finance
    config:
      workflow: finance-policy
      input: {amount: "{amount}", purpose: "Credit note for {customer}"}
      keep: [amount]

  # A stand-in for your own tool. It reads the amount that finance approved, which may be an edited one.
  - id: book
    type: tool
    label: Issue the note
    config: {tool_name: set, params: {booked: "{finance.amount}"}}

edges:
  - {source: finance, target: book}
