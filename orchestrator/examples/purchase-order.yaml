id: purchase-order
name: Purchase order
description: An order is placed once the shared finance policy has approved it.

input_schema:
  type: object
  required: [amount, supplier]
  properties:
    amount: {type: number, title: Amount, exclusiveMinimum: 0, examples: [800]}
    supplier: {type: string, title: Supplier, minLength: 1, examples: [Example Paper]}

nodes:
  - id: finance
    type: workflow
    label: Ask finance
    config:
      workflow: finance-policy
      input: {amount: "{amount}", purpose: "Purchase order for {supplier}"}
      keep: [amount]

  # A stand-in for your own tool. It reads the amount that finance approved, which may be an edited one.
  - id: book
    type: tool
    label: Place the order
    config: {tool_name: set, params: {booked: "{finance.amount}"}}

edges:
  - {source: finance, target: book}
