// Generated from /openapi.json by `make typescript-types`. Do not edit.

export interface components {
  schemas: {
    /** True only if it is approved. */
    Answer: {
      run_id: string;
      /** Null while the run waits. */
      outcome: ("success" | "rejected" | "timed_out" | "failed" | "cancelled") | null;
      approved: boolean;
      /** The input's keys with their final values. Null unless approved. */
      values: Record<string, unknown> | null;
      /** The reason that came with the last deciding vote. */
      reason: string | null;
      decided_by: string[];
      /** The run's page in the console. */
      url: string;
      /** The receipt of the gate that was decided last. Null while the run waits, and if no gate was decided. */
      receipt?: string | null;
    };
    Approval: {
      run_id: string;
      workflow_id: string;
      workflow_name: string;
      gate: components["schemas"]["Gate"];
      /** The run's. */
      title?: string | null;
    };
    Gate: {
      node_id: string;
      gate_id: string;
      type: "human" | "external";
      prompt: string;
      activation_id: string;
      context: Record<string, unknown>;
      subject: Record<string, unknown> | null;
      /** The current stage's index in the config. */
      stage: number;
      stage_name: string | null;
      approvals: number;
      approvals_needed: number;
      /** Who can still sign this stage, or null where the gate names nobody. */
      eligible: string[] | null;
      votes: components["schemas"]["Vote"][];
      escalated: boolean;
      opened_at: string;
      deadline_at: string | null;
      /** What the next deadline will do, if one is still ahead. */
      on_timeout: ("auto_approve" | "auto_reject" | "escalate") | null;
      form: Record<string, unknown> | null;
      rejection_form: Record<string, unknown> | null;
      allowed_outcomes: string[];
      rejection_outcomes: string[];
      subject_type: string | null;
      unresolved: string[];
      /** Too few users can sign the current stage, even with its fallbacks. */
      stalled?: boolean;
      /** For each value whose change opened the gate anew, the last few that it had before, oldest first. */
      earlier_values?: {
        [key: string]: unknown[];
      };
      /** Whether it may be decided together with others. */
      allow_bulk?: boolean;
      /** True if the run's answer had no room for the context, the subject and all of the prompt. `/api/approvals` has them. */
      truncated?: boolean;
    };
    Vote: {
      actor: string;
      stage: number;
      at: string;
      on_behalf_of?: string | null;
    };
    ApprovalRequest: {
      /** What is asked. Plain text, not a template. */
      prompt: string;
      /** Its name in the control protocol. Default: the node's id. */
      gate_id?: string | null;
      subject_type?: string | null;
      subject_binding?: {
        [key: string]: string | components["schemas"]["FromNodeOutput"] | components["schemas"]["FromState"];
      } | null;
      allow_waive?: boolean | null;
      deadline_seconds?: number | string | null;
      /** State keys put in front of the reviewer, each alone or with how to show it. */
      show?: (string | components["schemas"]["Shown"])[];
      /** JSON Schema for the input of each approval. */
      form?: Record<string, unknown> | null;
      rejection_form?: Record<string, unknown> | null;
      approvers?: (components["schemas"]["Approver"] | string)[] | null;
      mode?: ("any" | "all" | "majority") | null;
      min_approvals?: number | string | null;
      stages?: components["schemas"]["Stage"][] | null;
      fallback_approvers?: (components["schemas"]["Approver"] | string)[];
      reminders?: components["schemas"]["Reminder"][];
      on_timeout?: "auto_approve" | "auto_reject" | "escalate";
      allow_self_approval?: boolean;
      allow_delegation?: boolean;
      /** Whether it may be decided together with others. Default: true, unless it has a subject. */
      allow_bulk?: boolean | null;
      /** People who cannot approve: templates that each give a name, email or alias, or a list of them. */
      exclude?: string[];
      distinct_approvers?: boolean;
      human_only?: boolean | null;
      allowed_outcomes?: (string | boolean | number)[] | null;
      rejection_outcomes?: (string | boolean | number)[] | null;
      /** What is being approved. All of it is shown and signed. */
      values?: Record<string, unknown>;
      /** The keys of `values` that a reviewer may change, each to a value of the same JSON type. */
      editable?: string[];
      /** A name, email or alias, recorded as the caller's word. */
      requested_by?: string | null;
      /** Roles. If given, the request exists only for them, admins, its maker and those whom it asks. */
      visible_to?: string[] | null;
      /** The business hours in which reminders and deadlines count. */
      calendar?: components["schemas"]["Calendar"] | null;
      /** A new request withdraws the same user's waiting ones that have the same text here. */
      replaces?: string | null;
    };
    FromNodeOutput: {
      from_node_output: components["schemas"]["NodeOutput"];
    };
    NodeOutput: {
      node_id: string;
      output_id: string;
    };
    FromState: {
      from_state: string;
    };
    Shown: {
      key: string;
      /** Default: the key, in words. */
      label?: string | null;
      as?: ("money" | "markdown" | "diff" | "table" | "code" | "link" | "text") | null;
      /** For `money`: a code such as EUR, or a template that gives one. */
      currency?: string | null;
      /** For `diff`: the key of the earlier text or object. Without it, the value is a unified diff. */
      before?: string | null;
      /** For `table`: the keys to show, in order. */
      columns?: string[] | null;
    };
    Approver: {
      type: "role" | "user";
      /** A role, or a user's name, email or alias. May be a template that gives text or a list. */
      value: string;
    };
    Stage: {
      name?: string | null;
      approvers: (components["schemas"]["Approver"] | string)[];
      mode?: "any" | "all" | "majority";
      min_approvals?: number | string | null;
      /** An expression. The stage is skipped if it is false when the gate opens. */
      when?: string | null;
      fallback_approvers?: (components["schemas"]["Approver"] | string)[];
      reminders?: components["schemas"]["Reminder"][];
      deadline_seconds?: number | string | null;
      on_timeout?: ("auto_approve" | "auto_reject" | "escalate") | null;
    };
    Reminder: {
      after_seconds: number | string;
      action: "remind" | "escalate";
    };
    Calendar: {
      /** An IANA name, such as Europe/Berlin. */
      time_zone: string;
      days?: ("mon" | "tue" | "wed" | "thu" | "fri" | "sat" | "sun")[];
      /** A span such as 09:00-17:00, or a list of them. */
      hours?: string | string[];
      holidays?: string[];
    };
    DecidedRun: {
      id: string;
      workflow_id: string;
      workflow_name: string;
      workflow_version: number;
      /** The workflow's `title`, filled in. */
      title?: string | null;
      status: "pending" | "running" | "paused" | "success" | "failed" | "cancelled";
      /** Null until the run ends. Act on this: a run whose rejection an edge handled has the status `success`. */
      outcome?: ("success" | "rejected" | "timed_out" | "failed" | "cancelled") | null;
      input: Record<string, unknown>;
      state: Record<string, unknown>;
      output: Record<string, unknown> | null;
      error: string | null;
      error_code: ("rejected" | "timed_out" | "loop_exhausted" | "step_failed" | "parent_failed") | null;
      started_by: string | null;
      requested_by: string | null;
      replaced_by: string | null;
      created_at: string;
      finished_at: string | null;
      pending_gates: components["schemas"]["Gate"][];
      /** The oldest open gate while the run is paused. */
      pending_gate: components["schemas"]["Gate"] | null;
      checkpoint: components["schemas"]["Checkpoint"];
      /** The run that started this one, if it is a child. */
      parent?: components["schemas"]["Parent"] | null;
      steps: components["schemas"]["Step"][];
      /** True if the decision had been made before, so that nothing changed. */
      idempotent: boolean;
    };
    Checkpoint: {
      /** Open gates, then other live nodes, then joins that have a taken input and wait for more. */
      queue: string[];
      completed: string[];
    };
    Parent: {
      run_id: string;
      /** Null for a clean-up run. */
      node_id: string | null;
    };
    Step: {
      /** The activation id. */
      id: string;
      node_id: string;
      label: string;
      status: "queued" | "running" | "waiting" | "success" | "failed" | "skipped" | "superseded" | "cancelled";
      input: unknown;
      output: unknown;
      error: string | null;
      attempts: number;
      started_at: string | null;
      finished_at: string | null;
      /** What a condition or a gate chose. */
      outcome?: string | null;
      /** True if `input` and `output` are null because the answer had no room for them. The run's `/steps` has them. */
      truncated?: boolean;
      /** The runs that a `workflow` or `for_each` step has started so far, in the items' order. */
      child_run_ids?: string[];
      /** Set while a `signal` step waits. */
      waits_for?: components["schemas"]["AwaitedSignal"] | null;
      /** While a step waits, the end of its delay or the deadline for its signal. */
      waits_until?: string | null;
    };
    AwaitedSignal: {
      name: string;
      key: string;
    };
    DecisionRequest: {
      /** The gate as it was shown. With neither this nor `node_id`, the run must be paused on exactly one human gate. */
      activation_id?: string | null;
      node_id?: string | null;
      approved: boolean;
      input?: Record<string, unknown> | null;
      reason?: string | null;
      outcome?: string | null;
      subject?: Record<string, unknown> | null;
      evidence_ids?: string[] | null;
      stage?: number | null;
      /** Whose place a delegate fills. By default their own, and else the first that is free. */
      on_behalf_of?: string | null;
    };
    DecisionResult: {
      run_id: string;
      ok: boolean;
      error?: components["schemas"]["DecisionError"] | null;
      /** True if the decision had been made before, so that nothing changed. */
      idempotent?: boolean;
    };
    DecisionError: {
      code: string;
      message: string;
    };
    Event: {
      seq: number;
      kind: string;
      at: string;
      actor: string | null;
      credential: string | null;
      node_id: string | null;
      activation_id: string | null;
      data: Record<string, unknown>;
    };
    GateReceipt: {
      node_id: string;
      activation_id: string;
      /** A compact JWS, which the keys at `/.well-known/jwks.json` verify. */
      token: string;
    };
    Insights: {
      /** Most open first. */
      gates: components["schemas"]["GateInsight"][];
      /** Most waiting first. */
      people: components["schemas"]["PersonInsight"][];
      /** True if a limit left some out. A workflow or a shorter time brings them in. */
      truncated?: boolean;
    };
    GateInsight: {
      workflow_id: string;
      node_id: string;
      /** The sum of the next four, and of those withdrawn: cancelled, or asked anew after a change. */
      opened: number;
      /** Waivers too. */
      approved: number;
      rejected: number;
      /** Closed by a deadline, whichever way. */
      timed_out: number;
      open: number;
      /** From opening to closing, of those that were decided or timed out. Null if none was. */
      median_seconds: number | null;
      p90_seconds: number | null;
    };
    PersonInsight: {
      name: string;
      /** Their approvals, rejections and waivers. */
      decided: number;
      /** From when they were first able to sign. */
      median_seconds: number | null;
      /** The open gates that they can sign now. */
      waiting: number;
    };
    ListedDecision: {
      /** The gate as it was shown. */
      activation_id: string;
      node_id?: string | null;
      approved: boolean;
      input?: Record<string, unknown> | null;
      reason?: string | null;
      outcome?: string | null;
      subject?: Record<string, unknown> | null;
      evidence_ids?: string[] | null;
      stage: number;
      /** Whose place a delegate fills. By default their own, and else the first that is free. */
      on_behalf_of?: string | null;
      run_id: string;
    };
    Run: {
      id: string;
      workflow_id: string;
      workflow_name: string;
      workflow_version: number;
      /** The workflow's `title`, filled in. */
      title?: string | null;
      status: "pending" | "running" | "paused" | "success" | "failed" | "cancelled";
      /** Null until the run ends. Act on this: a run whose rejection an edge handled has the status `success`. */
      outcome?: ("success" | "rejected" | "timed_out" | "failed" | "cancelled") | null;
      input: Record<string, unknown>;
      state: Record<string, unknown>;
      output: Record<string, unknown> | null;
      error: string | null;
      error_code: ("rejected" | "timed_out" | "loop_exhausted" | "step_failed" | "parent_failed") | null;
      started_by: string | null;
      requested_by: string | null;
      replaced_by: string | null;
      created_at: string;
      finished_at: string | null;
      pending_gates: components["schemas"]["Gate"][];
      /** The oldest open gate while the run is paused. */
      pending_gate: components["schemas"]["Gate"] | null;
      checkpoint: components["schemas"]["Checkpoint"];
      /** The run that started this one, if it is a child. */
      parent?: components["schemas"]["Parent"] | null;
      steps: components["schemas"]["Step"][];
    };
    RunSummary: {
      id: string;
      workflow_id: string;
      workflow_name: string;
      workflow_version: number;
      /** The workflow's `title`, filled in. */
      title?: string | null;
      status: "pending" | "running" | "paused" | "success" | "failed" | "cancelled";
      /** Null until the run ends. Act on this: a run whose rejection an edge handled has the status `success`. */
      outcome?: ("success" | "rejected" | "timed_out" | "failed" | "cancelled") | null;
      input: Record<string, unknown>;
      state: Record<string, unknown>;
      output: Record<string, unknown> | null;
      error: string | null;
      error_code: ("rejected" | "timed_out" | "loop_exhausted" | "step_failed" | "parent_failed") | null;
      started_by: string | null;
      requested_by: string | null;
      replaced_by: string | null;
      created_at: string;
      finished_at: string | null;
      pending_gates: components["schemas"]["Gate"][];
      /** The oldest open gate while the run is paused. */
      pending_gate: components["schemas"]["Gate"] | null;
      checkpoint: components["schemas"]["Checkpoint"];
      /** The run that started this one, if it is a child. */
      parent?: components["schemas"]["Parent"] | null;
    };
    Schedule: {
      workflow_id: string;
      name: string;
      /** Such as `0 9 * * fri Europe/Berlin`, or `every 4h`. */
      timing: string;
      /** Null while it is paused. */
      next_at: string | null;
      last_run_id: string | null;
      paused: boolean;
      /** Why it could not start a run, until it next starts one. */
      error?: string | null;
    };
    SentSignal: {
      id: string;
      /** The run that took the signal. Null if none was waiting, so that it was kept. */
      run_id: string | null;
    };
    SignalRequest: {
      name: string;
      /** Says which run is meant. It is compared as text, so 7 and "7" are the same key. */
      key: string | number;
      /** The waiting step's output. */
      data?: unknown;
      /** How long the signal is kept if no step waits for it. Default: 7 days. */
      ttl_seconds?: number | string | null;
    };
    StartRequest: {
      input?: Record<string, unknown> | null;
      /** A name, email or alias, recorded as the caller's word. */
      requested_by?: string | null;
    };
    RunFilters: {
      status?: ("pending" | "running" | "paused" | "success" | "failed" | "cancelled") | null;
      parent_id?: string | null;
      /** Leaves out child runs. */
      roots_only?: boolean;
      /** A name, email or alias. */
      decided_by?: string | null;
      /** Words that are all in the id, title, a prompt or the input. */
      q?: string | null;
      workflow_id?: string | null;
      /** The requester or the starter. */
      requested_by?: string | null;
      /** When the run started, or the gate opened. */
      since?: string | null;
      /** Exclusive. */
      until?: string | null;
    };
    ApprovalFilters: {
      mine?: boolean;
      stalled?: boolean | null;
      /** Words that are all in the id, title, a prompt or the input. */
      q?: string | null;
      workflow_id?: string | null;
      /** The requester or the starter. */
      requested_by?: string | null;
      /** When the run started, or the gate opened. */
      since?: string | null;
      /** Exclusive. */
      until?: string | null;
    };
    InsightFilters: {
      workflow_id?: string | null;
      since?: string | null;
      until?: string | null;
    };
  };
  responses: never;
  parameters: never;
  requestBodies: never;
  headers: never;
  pathItems: never;
}
