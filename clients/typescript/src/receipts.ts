/** Checks a receipt, the signed token that says how a gate was decided. */

import { createHash } from "node:crypto";
import canonicalize from "canonicalize";
import { createLocalJWKSet, decodeProtectedHeader, type JSONWebKeySet, jwtVerify } from "jose";
import { messageOf, OrchestratorError, refuseUnknown } from "./errors.js";
import { type CallOptions, Http, webAddress } from "./http.js";
import { isObject, parse, stringify } from "./json.js";

const CLOCK_MARGIN_SECONDS = 300;

export interface Receipt {
  iss: string;
  /** When the gate was decided, in seconds since 1970. */
  iat: number;
  /** The activation's id. Remember it if an approval must be used only once. */
  jti: string;
  run_id: string;
  /** Null for a request. */
  workflow_id: string | null;
  workflow_version: number | null;
  definition_sha256: string;
  node_id: string;
  approved: boolean;
  outcome: string;
  by: "people" | "waiver" | "machine" | "timeout" | "policy";
  votes: { actor: string; on_behalf_of: string | null; stage: number; at: string }[];
  subject_sha256: string | null;
  values_sha256: Record<string, string>;
  /** Only for a request: the digest of its prompt, as it was first asked. */
  prompt_sha256?: string;
  /** Set if a process without the key decided, and another signed what that one had stored. */
  signed_late_at?: number;
}

export interface VerifyOptions extends CallOptions {
  /** The server's public keys, or the address of its `/.well-known/jwks.json`. */
  keys: JSONWebKeySet | URL | string;
  workflow?: string;
  /** A node's id. Give it if the workflow has several gates, since each one has its own receipt. */
  gate?: string;
  /** Users who must all have voted. A request's receipt needs this, since its maker chose the policy. */
  approvers?: string[];
  /** Each of these keys must have been signed, with this value. */
  values?: object;
  subject?: object;
  /** It must be the receipt of a request with exactly this prompt. */
  prompt?: string;
  maxAgeSeconds?: number;
}

/** Returns the claims if the signature holds, people approved, and all that is given matches. Otherwise it throws. */
export async function verify(token: string, options: VerifyOptions): Promise<Receipt> {
  const {
    keys,
    workflow,
    gate,
    approvers = [],
    values = {},
    subject,
    prompt,
    maxAgeSeconds,
    signal,
    ...rest
  } = options;
  refuseUnknown(rest, "`verify`");
  if (!Array.isArray(approvers)) throw new OrchestratorError("invalid_request", "`approvers` must be an array");
  if (!isObject(values)) throw new OrchestratorError("invalid_request", "`values` must be an object");
  const names = approvers.map(userName);
  const receipt = await signedClaims(token, await keySet(keys, signal));

  if (receipt.approved !== true) refuse("the gate was not approved");
  if (receipt.by !== "people") refuse(`the gate was passed by ${receipt.by}, not by people`);
  if (workflow !== undefined && receipt.workflow_id !== workflow) {
    refuse(
      `it is for ${receipt.workflow_id ? `the workflow '${receipt.workflow_id}'` : "a request"}, not '${workflow}'`,
    );
  }
  if (gate !== undefined && receipt.node_id !== gate) refuse(`it is for the gate '${receipt.node_id}', not '${gate}'`);
  if (!receipt.workflow_id && !approvers.length) {
    refuse("it is for a request, whose maker chose the policy. Give `approvers` to say who must have voted.");
  }
  for (const name of names) {
    if (!receipt.votes.some((vote) => vote.actor === name)) refuse(`it has no vote by '${name}'`);
  }
  for (const [key, value] of Object.entries(values)) {
    if (!Object.hasOwn(receipt.values_sha256, key)) refuse(`'${key}' is not among the signed values`);
    if (receipt.values_sha256[key] !== sha256(value)) refuse(`another value was signed for '${key}'`);
  }
  if (subject !== undefined && receipt.subject_sha256 !== sha256(subject)) refuse("that subject was not signed");
  if (prompt !== undefined && receipt.prompt_sha256 !== sha256(prompt)) refuse("that prompt was not signed");
  if (maxAgeSeconds !== undefined && !(Date.now() / 1000 - receipt.iat <= maxAgeSeconds)) {
    refuse(`it is older than ${maxAgeSeconds} seconds`);
  }
  if (maxAgeSeconds !== undefined && receipt.iat - Date.now() / 1000 > CLOCK_MARGIN_SECONDS) {
    refuse("it is dated in the future, so its age is unknown");
  }
  return receipt;
}

function userName(approver: string): string {
  if (typeof approver !== "string" || approver.startsWith("role:")) {
    const message = `A receipt names users and not their roles, so '${approver}' cannot be checked`;
    throw new OrchestratorError("invalid_request", message);
  }
  return approver.replace(/^user:/, "");
}

function refuse(why: string): never {
  throw new OrchestratorError("invalid_receipt", `The receipt is refused: ${why}`);
}

type KeySet = ReturnType<typeof createLocalJWKSet>;

async function keySet(keys: VerifyOptions["keys"], signal?: AbortSignal): Promise<KeySet> {
  const url = typeof keys === "string" || keys instanceof URL ? webAddress(String(keys)) : undefined;
  // The keys are public and may be on another host, so no API key is sent.
  const server = url && new Http({ url: url.origin, apiKey: "" });
  const found = server ? await server.request("GET", url.pathname + url.search, { signal }) : keys;
  try {
    return createLocalJWKSet(found as JSONWebKeySet);
  } catch {
    throw new OrchestratorError("setup", "`keys` must be a server's /.well-known/jwks.json: its address, or its JSON");
  }
}

async function signedClaims(given: string, keys: KeySet): Promise<Receipt> {
  try {
    const token = String(given).trim();
    if (!decodeProtectedHeader(token).kid) throw new Error("it names no key");
    const requiredClaims = ["iat", "jti", "run_id", "votes", "values_sha256"];
    return (await jwtVerify<Receipt>(token, keys, { algorithms: ["EdDSA"], requiredClaims })).payload;
  } catch (error) {
    refuse(`it is not a receipt signed with one of these keys (${messageOf(error)})`);
  }
}

/** The value is first written and read back, so that what is hashed is what the client would have sent. */
function sha256(value: unknown): string {
  const canonical = canonicalize(withIntegersAsText(parse(stringify(value)))) as string;
  return createHash("sha256").update(canonical).digest("hex");
}

/** RFC 8785 has only doubles, so it would give the same text for two integers past 2^53. */
function withIntegersAsText(value: unknown): unknown {
  if (typeof value === "bigint") return { $int: String(value) };
  if (Array.isArray(value)) return value.map(withIntegersAsText);
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, withIntegersAsText(member)]));
}
