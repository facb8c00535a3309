id: payout
name: Payout
description: Finance is reminded at 30 minutes, the treasurer joins at an hour, and silence is a no at four.

input_schema:
  type: object
  required: [amount, payee]
  properties:
    amount: {type: number, title: Amount, exclusiveMinimum: 0, examples: [12000]}
    payee: {type: string, title: Payee, examples: [Example Ltd]}

nodes:
  - id: approve
    type: human_gate
    label: Approve the payout
    config:
      prompt: "Pay {amount} to {payee}?"
      show: [amount, payee]
      # A signer may correct the amount, and nothing else.
      form:
        type: object
        properties:
          amount: {type: number, title: Amount, exclusiveMinimum: 0}
      allow_self_approval: false
      approvers: [{type: role, value: finance}]
      fallback_approvers: [{type: role, value: treasury}]
      reminders:
        - {after_seconds: 30m, action: remind}
        - {after_seconds: 1h, action: escalate}
      deadline_seconds: 4h
      on_timeout: auto_reject

  # A stand-in for your own tool. The key stays the same through retries, so the bank can refuse to pay twice.
  - id: pay
    type: tool
    label: Pay
    config:
      tool_name: set
      params: {paid: "{amount}", paid_to: "{payee}", reference: "{$idempotency_key}"}
      retry: {max_attempts: 5}

edges:
  - {source: approve, target: pay}
