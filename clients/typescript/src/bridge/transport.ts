/** What carries a question to a user, and the built-in transport, which posts it to a webhook. */

import { unescape as percentDecode } from "node:querystring";
import { messageOf, OrchestratorError } from "../errors.js";
import { webAddress } from "../http.js";
import { stringify } from "../json.js";
import type { Gate } from "../types.js";

/** The gate's fields that a question repeats. */
export const GATE_FIELDS = [
  "node_id",
  "activation_id",
  "gate_id",
  "subject_type",
  "allowed_outcomes",
  "rejection_outcomes",
  "context",
  "form",
  "rejection_form",
  "stage",
  "stage_name",
  "approvals",
  "approvals_needed",
  "eligible",
  "deadline_at",
] as const;

export interface Question extends Pick<Gate, (typeof GATE_FIELDS)[number]> {
  /** The run's id. */
  workflow_id: string;
  workflow_name: string;
  /** The filled prompt. */
  gate_name: string;
  subject?: Record<string, unknown>;
  /** The latest value of each key that a step has output. */
  outputs: Record<string, unknown>;
  /** Identifies the question: pass it to `Bridge.answer`, or write a file of this name in the decision directory. */
  decision_file: string;
  previous_decision_error?: string;
}

/**
 * Shows a question to somebody, and returns without waiting for their answer. If it throws or takes over 15 seconds,
 * it is called again later, so a question may arrive twice.
 */
export type Transport = (question: Question, signal: AbortSignal) => void | Promise<void>;

/** A transport throws this to pause all questions, as a rate limit asks. */
export class RetryLater extends Error {
  override name = "RetryLater";

  constructor(
    message: string,
    readonly seconds: number,
  ) {
    super(message);
  }
}

/** Posts each question as JSON. No error quotes the address or the reply, since either may hold a secret. */
export function webhook(address: string): Transport {
  const url = webAddress(address);
  if (!url)
    throw new OrchestratorError("setup", "--webhook-url must be an address such as https://chat.example.com/ask");
  const headers = new Headers({ "Content-Type": "application/json" });
  if (url.username || url.password) {
    // `fetch` refuses an address that has a user or password in it.
    const credentials = Buffer.from(percentDecode(`${url.username}:${url.password}`));
    headers.set("Authorization", `Basic ${credentials.toString("base64")}`);
    url.username = url.password = "";
  }
  return async (question, signal) => {
    const request = { method: "POST", headers, body: stringify(question), redirect: "manual", signal } as const;
    const response = await fetch(url, request).catch((error) => {
      throw new Error(`The webhook could not be reached: ${messageOf(error)}`);
    });
    await response.body?.cancel();
    if (!response.ok) throw new RetryLater(`The webhook answered ${response.status}`, pauseAfter(response));
  };
}

function pauseAfter({ status, headers }: Response): number {
  if (status < 500 && status !== 408 && status !== 429) return 0;
  const text = headers.get("Retry-After") ?? "";
  const seconds = /^\d{1,9}(\.\d+)?$/.test(text) ? Number(text) : (Date.parse(text) - Date.now()) / 1000;
  if (seconds > 0) return seconds;
  return status === 429 ? 1 : 0;
}
