/** Submits the answers in the decision directory to the server. Each is tried until it is accepted or refused. */

import { createHash } from "node:crypto";
import { hasCode, messageOf, OrchestratorError } from "../errors.js";
import { isObject, stringify } from "../json.js";
import type { Control } from "./control.js";
import { type AnswerFile, type DecisionDirectory, readAnswer, type SavedQuestion } from "./files.js";

// A file that is not JSON may still be being written. It is refused only after staying unchanged for this long.
const STILL_SECONDS = 10;
// Evidence that Python takes as false, and so leaves out of the reason.
const NO_EVIDENCE = ["null", "false", "0", "0.0", "-0.0", '""', "[]", "{}"];

export interface BridgeAnswer {
  decision: "satisfy" | "reject";
  /** Who decided: a name, email or alias. The server trusts this, so take it from your chat's own sign-in. */
  actor: string;
  reason: string;
  /** Added to the reason. */
  evidence?: unknown;
  outcome?: string;
  input?: object;
  /** Only for a gate that has a `subject_type` but pins no subject. */
  subject?: object;
}

export type Log = Pick<Console, "info" | "warn">;

export class Collector {
  /** By each unreadable file's version: when to report it (Infinity once that is done), and the cause. */
  readonly #unreadable = new Map<string, { due: number; why: string }>();

  constructor(
    private readonly control: Control,
    private readonly directory: DecisionDirectory,
    private readonly clock: () => number,
    private readonly log: Log,
  ) {}

  /** Returns whether any answer was recorded or refused. A server error is thrown after all have been tried. */
  async collect(questions: Map<string, SavedQuestion>, signal?: AbortSignal): Promise<boolean> {
    const files = this.directory.answers();
    const versions = new Set(files.map((file) => file.version));
    for (const version of this.#unreadable.keys()) {
      if (!versions.has(version)) this.#unreadable.delete(version);
    }
    let settled = false;
    let failure: unknown;
    for (const file of files) {
      const question = questions.get(file.question);
      try {
        if (question && (await this.#submit(file, question, signal))) settled = true;
      } catch (error) {
        signal?.throwIfAborted();
        failure = error;
      }
    }
    if (failure) throw failure;
    return settled;
  }

  async #submit(file: AnswerFile, question: SavedQuestion, signal?: AbortSignal): Promise<boolean> {
    const unreadable = this.#unreadable.get(file.version);
    if (unreadable) {
      // The file stays while its question is open, since a slow writer may yet finish it.
      if (unreadable.due === Infinity && question.closed_at) this.directory.refuse(file, unreadable.why);
      if (this.clock() < unreadable.due) return false;
      unreadable.due = Infinity;
      this.#recordRefusal(question, unreadable.why);
      return true;
    }
    let answer: unknown;
    try {
      answer = readAnswer(file);
    } catch (error) {
      const why = `The decision file cannot be read: ${messageOf(error)}`;
      this.#unreadable.set(file.version, { due: this.clock() + STILL_SECONDS, why });
      return false;
    }
    // Move it and read it again, since another answer may have overwritten it after the first read.
    if (this.directory.isNew(file)) return this.#submit(this.directory.move(file, "submitting"), question, signal);
    try {
      const command = gateCommand(question, answer);
      const { idempotent } = await this.control.call<{ idempotent?: true }>("workflow.command", command, signal);
      this.directory.move(file, "recorded");
      const done = idempotent ? "had been recorded before" : "is recorded";
      this.log.info(`${command.operation} by ${JSON.stringify(command.actor)} at ${question.activation_id} ${done}`);
    } catch (error) {
      if (!(error instanceof OrchestratorError) || isNoFaultOfTheAnswer(error)) throw error;
      this.#recordRefusal(question, error.message);
      this.directory.refuse(file, error.message);
    }
    return true;
  }

  #recordRefusal(question: SavedQuestion, why: string): void {
    this.log.warn(`An answer at ${question.activation_id} is refused: ${JSON.stringify(why)}`);
    question.error = why.toWellFormed().replaceAll("\0", "\ufffd");
    question.refusals += 1;
    this.directory.remember(question);
  }
}

function isNoFaultOfTheAnswer(error: OrchestratorError): boolean {
  return hasCode(error, "unavailable", "internal", "setup", "unauthenticated");
}

/** The first 32 hex digits of the SHA-256 of what Python's `json.dumps(answer, sort_keys=True)` gives. */
export function responseHash(answer: unknown): string {
  const text = stringify(answer, { canonical: true });
  return createHash("sha256").update(text).digest("hex").slice(0, 32);
}

/** Only `decision` is checked here; the server checks the other fields. */
function gateCommand(question: SavedQuestion, answer: unknown) {
  if (!isObject(answer) || (answer.decision !== "satisfy" && answer.decision !== "reject")) {
    throw new OrchestratorError("invalid_request", 'An answer is an object whose `decision` is "satisfy" or "reject"');
  }
  let { reason, evidence = null } = answer;
  if (typeof reason === "string" && reason.trim() && !NO_EVIDENCE.includes(stringify(evidence))) {
    reason += `\nevidence: ${typeof evidence === "string" ? evidence : stringify(evidence)}`;
  }
  const hash = responseHash(answer);
  return {
    workflow_id: question.run_id,
    op: "gate",
    operation: answer.decision,
    node_id: question.node_id,
    gate_id: question.gate_id,
    activation_id: question.activation_id,
    stage: question.stage,
    subject: question.takes_subject ? answer.subject : question.pinned,
    actor: answer.actor,
    reason,
    outcome: answer.outcome,
    input: answer.input,
    source: "bridge",
    response_hash: hash,
    evidence_ids: [`ev_bridge_${hash}`],
  };
}
