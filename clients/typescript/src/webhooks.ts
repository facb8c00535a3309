import { Webhook } from "standardwebhooks";
import { messageOf, OrchestratorError } from "./errors.js";
import { parse } from "./json.js";
import type { RunEvent } from "./types.js";

export interface WebhookMessage {
  /** The event's kind, such as `gate_opened`. */
  type: string;
  timestamp: string;
  data: RunEvent & { run_id: string };
}

/**
 * Returns a webhook's message, or throws `invalid_signature` if it is forged, changed or over five minutes old.
 * `body` is the request's body exactly as it arrived.
 */
export function verifyWebhook(
  body: string | Uint8Array,
  headers: Headers | Record<string, string | string[] | undefined>,
  secret = process.env.ORCHESTRATOR_WEBHOOK_SECRET,
): WebhookMessage {
  const webhook = withSecret(secret ?? "");
  if (typeof body !== "string" && !ArrayBuffer.isView(body)) {
    throw new OrchestratorError("invalid_request", "Pass the body as text or bytes, before any JSON parser reads it");
  }
  const named = headers instanceof Headers ? Object.fromEntries(headers) : (headers as Record<string, string>);
  const bytes = Buffer.from(body);
  try {
    webhook.verify(bytes, named, { jsonParse: false });
  } catch (error) {
    throw new OrchestratorError("invalid_signature", `The webhook is refused: ${messageOf(error)}`);
  }
  return parse(bytes.toString()) as WebhookMessage;
}

function withSecret(secret: string): Webhook {
  const encoded = /^whsec_([A-Za-z0-9+/]{2,})=*$/.exec(secret.trim())?.[1];
  if (!encoded) {
    throw new OrchestratorError("setup", "Give the server's ORCHESTRATOR_WEBHOOK_SECRET: whsec_ and then base64");
  }
  // Decoded here, because the server takes a secret without its padding and the library does not.
  return new Webhook(Buffer.from(encoded, "base64"), { format: "raw" });
}
