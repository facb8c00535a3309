id: finance-policy
name: Finance policy
description: Finance signs, then treasury from 10,000. Purchase orders, expense claims and credit notes all call it.

input_schema:
  type: object
  required: [amount, purpose]
  properties:
    amount: {type: number, title: Amount, exclusiveMinimum: 0, examples: [800]}
    purpose: {type: string, title: Purpose, minLength: 1, examples: [New laptops]}

nodes:
  - id: approve
    type: human_gate
    label: Approve the amount
    config:
      prompt: "{purpose}: approve {amount}?"
      show: [amount, purpose]
      allow_self_approval: false
      form:
        type: object
        properties:
          amount: {type: number, title: Amount, exclusiveMinimum: 0}
      stages:
        - name: Finance
          approvers: [{type: role, value: finance}]
        - name: Treasury
          approvers: [{type: role, value: treasury}]
          when: amount >= 10000
