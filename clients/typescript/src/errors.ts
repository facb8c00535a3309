import type { Answer } from "./types.js";

/** The server's codes, and then the client's own. A newer server may have more. */
export type ErrorCode =
  | "not_paused"
  | "unauthenticated"
  | "forbidden"
  | "not_eligible"
  | "not_found"
  | "ambiguous_gate"
  | "gate_closed"
  | "subject_mismatch"
  | "subject_unresolved"
  | "wrong_gate_type"
  | "conflict"
  | "awaits_approval"
  | "too_large"
  | "invalid_workflow"
  | "invalid_request"
  | "unavailable"
  | "internal"
  | "setup"
  | "not_approved"
  | "invalid_receipt"
  | "invalid_signature"
  | (string & {});

/** A refusal or failure, with a stable `code` and a message that names the cause. */
export class OrchestratorError extends Error {
  override name = "OrchestratorError";

  constructor(
    readonly code: ErrorCode,
    message: string,
    readonly details?: unknown,
  ) {
    super(message);
  }
}

/** A run ended without approval. `answer.outcome` says how. */
export class Rejected extends OrchestratorError {
  override name = "Rejected";

  constructor(readonly answer: Answer) {
    const who = answer.decided_by.length ? ` by ${answer.decided_by.join(", ")}` : "";
    const why = answer.reason ? `: ${answer.reason}` : "";
    super("not_approved", `Run ${answer.run_id} is not approved (${answer.outcome}${who})${why}`);
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is OrchestratorError {
  return error instanceof OrchestratorError && codes.includes(error.code);
}

/** For `fetch`, whose own message is always "fetch failed", this gives the underlying cause. */
export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  if (error instanceof TypeError && error.cause) return messageOf(error.cause);
  return error.message || (error as NodeJS.ErrnoException).code || error.name;
}

/** Without this, JavaScript would ignore a misspelled option, and with it the check or policy that it was to set. */
export function refuseUnknown(rest: object, what: string): void {
  const [name] = Object.keys(rest);
  if (name !== undefined) throw new OrchestratorError("invalid_request", `${what} takes no \`${name}\``);
}
