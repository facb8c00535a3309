import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { Client } from "gated-orchestrator-client";
import { all, SERVER, serve } from "./support.js";

const direct = new Client();

/** A client behind a proxy that passes every request on, but loses the first `lost` replies, or gives `status`. */
async function lossy(t: TestContext, lost: number, retries = 3, status?: number) {
  const seen: string[] = [];
  const url = await serve(t, async (request, body, response) => {
    seen.push(request.url ?? "");
    const key = request.headers["idempotency-key"];
    const headers = { "Content-Type": "application/json", ...(key && { "Idempotency-Key": String(key) }) };
    const reply = await fetch(SERVER + request.url, { method: request.method, headers, body: body || undefined });
    const text = await reply.text();
    if (seen.length > lost) response.writeHead(reply.status).end(text);
    else if (status) response.writeHead(status).end();
    else response.destroy();
  });
  return { seen, client: new Client({ url, retries }) };
}

test("a decision whose reply is lost is sent again, and passes only one gate", async (t) => {
  const { id } = await direct.wait((await direct.start("two-gates")).id);
  const { client, seen } = await lossy(t, 1);
  const run = await client.approve(id);
  assert.deepEqual([seen.length, run.idempotent, run.pending_gate?.node_id], [2, true, "second"]);
});

test("ask keeps trying once its request may exist, and makes only one", async (t) => {
  for (const status of [undefined, 502]) {
    const [{ client }, prompt] = [await lossy(t, 2, 0, status), `Unacknowledged${status}`];
    await assert.rejects(client.ask({ prompt, deadline_seconds: 0.1 }), { code: "not_approved" });
    assert.equal((await all(direct.runs({ q: prompt }))).length, 1);
  }
});

test("several decisions whose reply is lost are sent again, and count once", async (t) => {
  const { id, pending_gate } = await direct.submit({ prompt: "Pay?" });
  const decision = { run_id: id, activation_id: pending_gate?.activation_id ?? "", stage: 0, approved: true };
  const [result] = await (await lossy(t, 1)).client.decideSeveral([decision]);
  assert.deepEqual([result?.ok, result?.idempotent], [true, true]);
});

test("a wait for an answer outlasts a fault of the server", async (t) => {
  const replies = [{ error: { code: "internal", message: "A fault" } }, { run_id: "r", approved: true }];
  const url = await serve(t, (_, __, response) => {
    response.writeHead(replies.length > 1 ? 500 : 200).end(JSON.stringify(replies.shift()));
  });
  assert.equal((await new Client({ url }).answer("r")).approved, true);
});

test("a POST without a key is not sent again once it may have arrived", async (t) => {
  const { id } = await direct.submit({ prompt: "Pay?" });
  const { client, seen } = await lossy(t, 1);
  await assert.rejects(client.cancel(id), { code: "unavailable", message: /Check whether the request took effect/ });
  assert.equal(seen.length, 1);
});

test("a POST that never connected is sent again", async (t) => {
  let url = "";
  await t.test("find a free port", async (t) => {
    url = await serve(t, () => {});
  });
  await assert.rejects(new Client({ url, retries: 0 }).resume("r"), {
    code: "unavailable",
    message: /No server answers/,
  });
  await assert.rejects(new Client({ url, retries: 0 }).ask({ prompt: "Pay?" }), { code: "unavailable" });
  const real = fetch;
  const refused = t.mock.method(globalThis, "fetch");
  refused.mock.mockImplementationOnce((...request: Parameters<typeof fetch>) =>
    real(...request).finally(() => serve(t, (_, __, response) => response.end('{"id": "r"}'), +new URL(url).port)),
  );
  assert.deepEqual([(await new Client({ url }).resume("r")).id, refused.mock.callCount()], ["r", 2]);
});

test("a proxy's error and a silent server are tried as often as allowed", async (t) => {
  let calls = 0;
  const url = await serve(t, (_, __, response) => ++calls && response.writeHead(502).end("<h1>Bad gateway</h1>"));
  await assert.rejects(new Client({ url, retries: 2 }).get("r"), { code: "unavailable", message: /502/ });
  assert.equal(calls, 3);
  const silent = new Client({ url: await serve(t, () => {}), timeoutSeconds: 0.05, retries: 0 });
  await assert.rejects(silent.get("r"), { code: "unavailable", message: /no answer within/ });
  await assert.rejects(silent.answer("r", { signal: AbortSignal.timeout(200) }), { name: "TimeoutError" });
});

test("another kind of server is never taken for an approval", async (t) => {
  for (const [status, body] of [
    [200, "<html>"],
    [200, '{"approved": true}'],
    [200, "null"],
    [302, ""],
  ] as const) {
    const url = await serve(t, (_, __, response) => response.writeHead(status, { Location: SERVER }).end(body));
    await assert.rejects(new Client({ url }).answer("r"), { code: "setup" });
  }
});

test("lists follow the cursor", async (t) => {
  const url = await serve(t, (request, _, response) => {
    const last = request.url?.includes("cursor=next");
    response.end(JSON.stringify({ items: last ? [3] : [1, 2], next_cursor: last ? null : "next" }));
  });
  assert.deepEqual(await all(new Client({ url }).runs()), [1, 2, 3]);
});

test("a change that waits for a second person throws, and is not sent again", async (t) => {
  let sent = 0;
  const url = await serve(t, (_, __, response) => {
    sent += 1;
    response.writeHead(202, { "Orchestrator-Change": "held" }).end(JSON.stringify({ id: "held", status: "paused" }));
  });
  const saving = new Client({ url }).request("POST", "/api/workflows", { body: { name: "Pay" } });
  await assert.rejects(saving, { code: "awaits_approval", details: { run_id: "held" } });
  assert.equal(sent, 1);
});
