/** Builds, from an open gate and its run's inspection, what the bridge saves and what the transport is given. */

import type { Approval } from "../types.js";
import { questionName, type SavedQuestion } from "./files.js";
import { GATE_FIELDS, type Question } from "./transport.js";

/** The parts of `workflow.inspect` that the bridge reads. */
export interface Inspection {
  activations: { activation_id: string; resolved_gates: Record<string, { subject?: object }> | null }[];
  outputs: { definition_id: string; value: unknown }[];
}

export function questionToSave({ run_id, gate }: Approval, { activations }: Inspection): SavedQuestion {
  const { node_id, gate_id, activation_id, stage } = gate;
  const pins = activations.find((each) => each.activation_id === activation_id)?.resolved_gates;
  const pinned = pins?.[gate_id]?.subject ?? null;
  const takes_subject = Boolean(gate.subject_type) && !pinned;
  const unasked = { asked_at: null, refusals: 0, error: null, closed_at: null };
  return { run_id, node_id, gate_id, activation_id, stage, pinned, takes_subject, ...unasked };
}

export function questionToShow(approval: Approval, { outputs }: Inspection, error: string | null): Question {
  const { gate } = approval;
  const repeated = Object.fromEntries(GATE_FIELDS.map((field) => [field, gate[field]]));
  return {
    workflow_id: approval.run_id,
    workflow_name: approval.workflow_name,
    gate_name: gate.prompt,
    ...(repeated as Pick<Question, (typeof GATE_FIELDS)[number]>),
    ...(gate.subject && { subject: gate.subject }),
    outputs: Object.fromEntries(outputs.map((each) => [each.definition_id, each.value])),
    decision_file: `${questionName(gate)}.json`,
    ...(error && { previous_decision_error: error }),
  };
}
