import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { type VerifyOptions, verify } from "gated-orchestrator-client";
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from "jose";
import { serve } from "./support.js";

const sha256 = (text: string) => createHash("sha256").update(text).digest("hex");
const [ours, theirs] = [await generateKeyPair("EdDSA"), await generateKeyPair("EdDSA")];
const keys = { keys: [{ ...(await exportJWK(ours.publicKey)), kid: "current" }] };
const CLAIMS = {
  iat: Math.floor(Date.now() / 1000) - 600,
  jti: "activation",
  run_id: "run",
  workflow_id: "pay",
  node_id: "lead",
  approved: true,
  by: "people",
  votes: [{ actor: "ann", on_behalf_of: "bob", stage: 0, at: "2026-01-02T03:04:05Z" }],
  subject_sha256: sha256('{"revision":"abc","type":"commit"}'),
  values_sha256: {
    amount: sha256("40"),
    accounts: sha256('[{"$int":"9007199254740993"},9007199254740991,{"$int":"-9007199254740993"}]'),
    // RFC 8785 sorts by UTF-16 units, and keys that look like numbers as text.
    order: sha256('{"10":1e+21,"9":0.5,"🦊":"é","\uff01":null}'),
  },
};

function sign(changes: object = {}, header: object = { kid: "current" }, key = ours.privateKey): Promise<string> {
  return new SignJWT({ ...CLAIMS, ...changes }).setProtectedHeader({ alg: "EdDSA", ...header }).sign(key);
}

async function refused(token: string, message: RegExp, options: Partial<VerifyOptions> = {}) {
  await assert.rejects(verify(token, { keys, ...options }), { code: "invalid_receipt", message });
}

test("a receipt passes when all that is given matches", async (t) => {
  const url = await serve(t, (_, __, response) => response.end(JSON.stringify(keys)));
  const receipt = await verify(`${await sign()}\n`, {
    keys: `${url}/.well-known/jwks.json`,
    workflow: "pay",
    gate: "lead",
    approvers: ["ann", "user:ann"],
    subject: { type: "commit", revision: "abc" },
    values: {
      amount: 40n,
      accounts: [2n ** 53n + 1n, 2n ** 53n - 1n, -(2n ** 53n) - 1n],
      order: { "\uff01": null, "🦊": "é", 9: 0.5, 10: 1e21 },
    },
    maxAgeSeconds: 3600,
  });
  assert.equal(receipt.jti, "activation");
});

test("only a signature by a listed key counts", async () => {
  const [header, , signature] = (await sign()).split(".");
  const [, otherClaims] = (await sign({ run_id: "other" })).split(".");
  const none = Buffer.from('{"alg":"none","kid":"current"}').toString("base64url");
  const publicKeyAsSecret = Buffer.from(keys.keys[0]?.x ?? "", "base64url");
  for (const token of [
    new UnsecuredJWT(CLAIMS).encode(),
    `${none}.${otherClaims}.`,
    `${header}.${otherClaims}.${signature}`,
    await sign({}, { kid: "unknown" }),
    await sign({}, {}),
    await sign({}, { kid: "current", jwk: await exportJWK(theirs.publicKey) }, theirs.privateKey),
    await new SignJWT(CLAIMS).setProtectedHeader({ alg: "HS256", kid: "current" }).sign(publicKeyAsSecret),
    await sign({ votes: undefined }),
    "",
  ]) {
    await refused(token, /not a receipt signed with one of these keys/);
  }
});

test("only an approval by people counts", async () => {
  await refused(await sign({ approved: false }), /not approved/);
  for (const by of ["waiver", "machine", "timeout", "policy"]) await refused(await sign({ by }), new RegExp(by));
});

test("each mismatch is named", async () => {
  const token = await sign();
  await refused(token, /workflow 'pay', not 'ship'/, { workflow: "ship" });
  await refused(token, /gate 'lead', not 'finance'/, { gate: "finance" });
  await refused(token, /no vote by 'bob'/, { approvers: ["ann", "bob"] });
  await refused(token, /'amount'/, { values: { amount: "40" } });
  await refused(token, /'constructor' is not among/, { values: { constructor: 1 } });
  await refused(token, /subject/, { subject: { type: "commit", revision: "abd" } });
  for (const maxAgeSeconds of [60, NaN]) await refused(token, /older/, { maxAgeSeconds });
  for (const near of [2n ** 53n, 2 ** 53, "9007199254740993"]) {
    await refused(token, /'accounts'/, { values: { accounts: [near, 2n ** 53n - 1n, -(2n ** 53n) - 1n] } });
  }
});

test("a prompt must be the one that the request asked", async () => {
  const token = await sign({ prompt_sha256: sha256('"Refund Zoë?"') });
  assert.equal((await verify(token, { keys, prompt: "Refund Zoë?" })).jti, "activation");
  await refused(token, /prompt/, { prompt: "Refund Zoe?" });
  await refused(await sign(), /prompt/, { prompt: "Refund Zoë?" });
});

test("a request's receipt passes only with an approver", async () => {
  const token = await sign({ workflow_id: null });
  await refused(token, /Give `approvers`/, { approvers: [] });
  await refused(token, /for a request/, { approvers: ["ann"], workflow: "pay" });
  assert.equal((await verify(token, { keys, approvers: ["ann"] })).workflow_id, null);
});

test("an option that would check nothing is refused", async () => {
  for (const option of [{ approver: "cat" }, { values: null }, { values: new Map([["amount", 1]]) }]) {
    await assert.rejects(verify(await sign(), { keys, ...(option as object) }), { code: "invalid_request" });
  }
  await assert.rejects(verify(await sign(), { keys, approvers: ["role:lead"] }), { code: "invalid_request" });
  await assert.rejects(verify(await sign(), { keys: "keys.json" }), { code: "setup" });
});
