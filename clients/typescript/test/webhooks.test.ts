import assert from "node:assert/strict";
import { test } from "node:test";
import { verifyWebhook } from "gated-orchestrator-client";

// As the server delivered it to the test that runs this file.
const { body, headers } = JSON.parse(process.env.DELIVERED_WEBHOOK ?? "");

test("the server's webhook is accepted, as text or bytes and with either kind of headers", () => {
  assert.equal(verifyWebhook(body, headers).type, "gate_opened");
  assert.deepEqual(verifyWebhook(Buffer.from(body), new Headers(headers)), JSON.parse(body));
});

test("a changed, unsigned, foreign or old webhook is refused", (t) => {
  const refusal = { code: "invalid_signature" };
  assert.throws(() => verifyWebhook(body.replace("gate_opened", "run_succeeded"), headers), refusal);
  assert.throws(() => verifyWebhook(body, { ...headers, "webhook-signature": undefined }), refusal);
  assert.throws(() => verifyWebhook(body, headers, `whsec_${btoa("another secret")}`), refusal);
  const later = Date.now() + 301_000;
  t.mock.method(Date, "now", () => later);
  assert.throws(() => verifyWebhook(body, headers), refusal);
});

test("a missing secret and a parsed body are named", () => {
  assert.throws(() => verifyWebhook(body, headers, ""), { code: "setup" });
  assert.throws(() => verifyWebhook(JSON.parse(body), headers), { code: "invalid_request", message: /JSON parser/ });
});
