id: weekly-invoices
name: Weekly invoices
description: Every Friday, finance is asked about each open invoice, and those that it approves are paid.

# `dev --examples` loads this paused. Try `orchestrator schedule unpause weekly-invoices`, or start a run yourself.
schedules:
  - {cron: "0 9 * * fri", time_zone: Europe/Berlin}

input_schema:
  type: object
  properties:
    ledger: {type: string, title: Ledger, enum: [Operations, Marketing], default: Operations}

nodes:
  # A stand-in for your own tool, which would read the ledger.
  - id: fetch
    type: tool
    label: Fetch the open invoices
    config:
      tool_name: set
      params:
        open:
          - {number: INV-1041, vendor: Example Paper, amount: 120, ledger: "{ledger}"}
          - {number: INV-1042, vendor: Example Hosting, amount: 940, ledger: "{ledger}"}
          - {number: INV-1043, vendor: Example Catering, amount: 310, ledger: "{ledger}"}

  # Cancelling the run withdraws every request that is still open.
  - id: invoices
    type: for_each
    label: Ask about each
    config:
      items: "{open}"
      as: invoice
      tolerate: [rejected, timed_out]
      keep: [paid]
      workflow:
        nodes:
          - id: approve
            type: human_gate
            label: Approve the invoice
            config:
              prompt: "Pay {invoice.amount} to {invoice.vendor}?"
              show: [invoice]
              approvers: [{type: role, value: finance}]
              deadline_seconds: 3d
              on_timeout: auto_reject
              form:
                type: object
                properties:
                  reference: {type: string, title: Payment reference}
          # A stand-in for your own tool, which would call the bank.
          - id: pay
            type: tool
            label: Pay it
            config: {tool_name: set, params: {paid: "{invoice.amount}"}}
        edges:
          - {source: approve, target: pay}

edges:
  - {source: fetch, target: invoices}
