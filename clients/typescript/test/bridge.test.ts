// The bridge as a library. What it shares with the Python bridge is tested in the repository's tests/bridge.

import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { Client } from "gated-orchestrator-client";
import { Bridge, type Question, type Transport, webhook } from "gated-orchestrator-client/bridge";
import { serve, until } from "./support.js";

const client = new Client();
const YES = { decision: "satisfy", actor: "local", reason: "Fine" } as const;

async function bridged(t: TestContext, transport: Transport) {
  const run = await client.submit({ prompt: "Pay?", values: { account: 1 }, editable: ["account"] });
  const decisionDir = mkdtempSync(join(tmpdir(), "decisions-"));
  const bridge = new Bridge({ transport, decisionDir, runId: run.id, log: { info() {}, warn() {} } });
  const stop = new AbortController();
  const running = bridge.run({ signal: stop.signal });
  t.after(async () => {
    stop.abort();
    await running;
    rmSync(decisionDir, { recursive: true });
  });
  return { run, bridge, running };
}

test("a transport that throws is asked again, and its answer is recorded with every digit", async (t) => {
  let calls = 0;
  const { run, bridge, running } = await bridged(t, (question) => {
    if (++calls === 1) throw new Error("The chat is down");
    bridge.answer(question.decision_file, { ...YES, input: { account: 2n ** 53n + 1n } });
  });
  await running;
  assert.deepEqual([calls, (await client.answer(run.id)).values], [2, { account: 2n ** 53n + 1n }]);
});

test("an answer that may have lost digits, or that fits no question, is refused by name", async (t) => {
  const asked: Question[] = [];
  const { bridge } = await bridged(t, (question) => void asked.push(question));
  const { decision_file } = await until(() => asked[0]);
  const rounded = { ...YES, evidence: { message: 2 ** 60 } };
  assert.throws(() => bridge.answer(decision_file, rounded), {
    code: "invalid_request",
    message: /^evidence\.message/,
  });
  for (const name of [`../${decision_file}`, "decision-other-stage-0.json"]) {
    assert.throws(() => bridge.answer(name, YES), { code: "not_found" });
  }
});

test("a user and password in the webhook's address are sent as basic authentication", async (t) => {
  let authorization: string | undefined;
  const url = await serve(t, (request, _, response) => {
    authorization = request.headers.authorization;
    response.end();
  });
  await bridged(t, webhook(url.replace("//", "//bot:p%40ss@")));
  assert.equal(await until(() => authorization), `Basic ${btoa("bot:p@ss")}`);
});
