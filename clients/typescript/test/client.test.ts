import assert from "node:assert/strict";
import { createHash, randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { Client, Rejected } from "gated-orchestrator-client";
import { all, SERVER, until } from "./support.js";

const client = new Client(); // `two-gates` and `family` are saved by the test that starts the server.
const newWord = () => `w${randomUUID().slice(0, 8)}`;
const openGate = (q: string) => until(async () => (await all(client.approvals({ q })))[0]);

test("ask returns the approved values, with edits and with every digit", async () => {
  const prompt = newWord();
  const values = { amount: 40, account: 2n ** 63n + 1n, huge: 1e20, day: new Date(0), name: "Zoë 🦊", no: undefined };
  const asking = client.ask({ prompt, values, editable: ["amount"], approvers: ["role:admin"] });
  const { run_id, gate } = await openGate(prompt);
  await client.approve(run_id, { activation_id: gate.activation_id, stage: gate.stage, input: { amount: 12.5 } });
  const answer = await asking;
  const day: string = answer.values.day;
  assert.deepEqual(answer.values, { amount: 12.5, account: 2n ** 63n + 1n, huge: 1e20, day, name: "Zoë 🦊" });
  assert.deepEqual([day, answer.decided_by], ["1970-01-01T00:00:00.000Z", ["local"]]);
});

test("upload takes a path or bytes, and its object can be asked about", async () => {
  const bytes = await readFile(process.argv[1] ?? "");
  const file = await client.upload(process.argv[1] ?? "");
  const sha256 = createHash("sha256").update(bytes).digest("hex");
  assert.deepEqual([file.name, file.size, file.sha256], ["client.test.js", bytes.length, sha256]);
  assert.equal((await client.upload(bytes, { name: "copy" })).sha256, sha256);
  const run = await client.submit({ prompt: "Pay?", values: { file } });
  assert.deepEqual(run.input, { file });
  assert.deepEqual(Buffer.from(await (await client.download(run.id, file)).arrayBuffer()), bytes);
  await assert.rejects(client.download(run.id, await client.upload(bytes, { name: "other" })), { code: "not_found" });
  await assert.rejects(client.upload(bytes), { message: /give the file a `name`/ });
  await assert.rejects(client.upload("no-such-file"), { code: "invalid_request" });
  await assert.rejects(client.upload(new Uint8Array(25 * 2 ** 20 + 1), { name: "large" }), { code: "too_large" });
});

test("a run's steps and receipts are listed", async () => {
  const { id } = await client.wait((await client.start("two-gates")).id);
  await client.approve(id);
  const nodes = async (items: AsyncIterable<{ node_id: string }>) => (await all(items)).map((each) => each.node_id);
  assert.deepEqual(await nodes(client.steps(id)), ["first", "second"]);
  assert.deepEqual(await nodes(client.receipts(id)), ["first"]);
});

test("insights count a workflow's gates within the given time", async () => {
  const open = async () =>
    (await client.insights({ workflow_id: "two-gates" })).gates.find((g) => g.node_id === "first");
  await client.start("two-gates");
  assert.ok((await until(open)).open >= 1);
  assert.deepEqual((await client.insights({ workflow_id: "two-gates", until: "2001-01-01T00:00:00Z" })).gates, []);
});

test("every outcome but approval throws", async () => {
  const rejected = await client.submit({ prompt: "Pay?" });
  await client.reject(rejected.id, { reason: "Too much" });
  await assert.rejects(client.answer(rejected.id), { code: "not_approved", message: /rejected by local\): Too much/ });
  const cancelled = await client.submit({ prompt: "Pay?" });
  await client.cancel(cancelled.id);
  const endedAs = (outcome: string) => (error: unknown) =>
    error instanceof Rejected && error.answer.outcome === outcome;
  await assert.rejects(client.answer(cancelled.id), endedAs("cancelled"));
  await assert.rejects(client.ask({ prompt: "Pay?", deadline_seconds: 0.1 }), endedAs("timed_out"));
});

test("an aborted ask stays open, and the same key joins it", async () => {
  const request = { prompt: newWord() };
  const stop = new AbortController();
  const asking = client.ask(request, { idempotencyKey: request.prompt, signal: stop.signal });
  const { run_id } = await openGate(request.prompt);
  stop.abort(new Error("Shutting down"));
  await assert.rejects(asking, { message: "Shutting down" });
  await client.approve(run_id);
  assert.equal((await client.ask(request, { idempotencyKey: request.prompt })).run_id, run_id);
});

test("a saved policy is asked by name, and takes no policy from the caller", async () => {
  const note = newWord();
  const asking = client.ask({ workflow: "two-gates", values: { note } });
  const { run_id } = await openGate(note);
  for (const node_id of ["first", "second"]) await client.approve(run_id, { node_id });
  assert.deepEqual((await asking).values, { note });
  const mixed = { workflow: "two-gates", approvers: ["user:local"] };
  await assert.rejects(client.ask(mixed), { code: "invalid_request", message: /approvers/ });
});

test("runs are started, read, searched and listed by parent", async () => {
  const note = newWord();
  const { id } = await client.start("family", { input: { note } });
  assert.equal((await client.wait(id)).status, "paused");
  const children = await until(async () => (await all(client.runs({ parent_id: id })))[0]);
  assert.equal(children.workflow_id, "two-gates");
  const found = await all(client.runs({ q: note, workflow_id: "family", since: "2020-01-01T00:00:00+01:00" }));
  assert.deepEqual(
    found.map((run) => run.id),
    [id],
  );
  assert.deepEqual(await all(client.runs({ q: note, until: "2020-01-01T00:00:00Z" })), []);
  assert.equal((await all(client.runs({}, { limit: 2 }))).length, 2);
  assert.equal((await all(client.events(id)))[0]?.kind, "run_started");
});

test("several decisions are judged one by one", async () => {
  const runs = [await client.submit({ prompt: "One?" }), await client.submit({ prompt: "Two?", allow_bulk: false })];
  const results = await client.decideSeveral(
    runs.map((run) => ({
      run_id: run.id,
      activation_id: run.pending_gate?.activation_id ?? "",
      stage: 0,
      approved: true,
    })),
  );
  assert.deepEqual(
    results.map((each) => [each.ok, each.error?.code]),
    [
      [true, undefined],
      [false, "not_eligible"],
    ],
  );
});

test("refusals have the server's code", async () => {
  const run = await client.submit({ prompt: "Pay?" });
  await assert.rejects(client.resume(run.id), { name: "OrchestratorError", code: "conflict" });
  for (const id of ["missing", "..", "../users", "a?b", ""])
    await assert.rejects(client.answer(id), { code: "not_found" });
  await assert.rejects(new Client({ url: `${SERVER}/`, apiKey: "wrong" }).get(run.id), { code: "unauthenticated" });
});

test("what JSON would silently change is refused by its path", async () => {
  const cycle: Record<string, unknown> = {};
  cycle.self = cycle;
  for (const bad of [NaN, new Map([[1, 2]]), new Date(NaN), () => 1, [undefined], "\ud800", Promise.resolve(), cycle]) {
    const refusal = { code: "invalid_request", message: /^values\.order\.total/ };
    await assert.rejects(client.submit({ prompt: "Pay?", values: { order: { total: bad } } }), refusal);
  }
});

test("an argument in the wrong place is refused, not ignored", async () => {
  const refusal = { code: "invalid_request" };
  // @ts-expect-error
  await assert.rejects(client.ask({ prompt: "Pay?" }, { approvers: ["role:finance"] }), refusal);
  // @ts-expect-error
  await assert.rejects(client.ask({ prompt: "Pay?", aprovers: ["role:finance"] }), refusal);
  // @ts-expect-error
  await assert.rejects(client.ask("Pay?"), refusal);
  // @ts-expect-error
  await assert.rejects(client.approve((await client.submit({ prompt: "Pay?" })).id, { approved: false }), refusal);
  await assert.rejects(client.submit({ prompt: "Pay?" }, { idempotencyKey: "" }), refusal);
  assert.throws(() => new Client({ url: "localhost:8000" }), { code: "setup" });
});

test("a signal reaches a waiting run, and a schedule is paused", async () => {
  const [id, name] = [newWord(), newWord()];
  const nodes = [{ id: "wait", type: "signal", config: { name: id, key: "{order}" } }];
  await client.request("POST", "/api/workflows", { body: { name: id, nodes, schedules: [{ every_seconds: "1d" }] } });
  await client.request("POST", "/api/users", { body: { name, roles: ["adapter"] } });
  const { token } = await client.request<{ token: string }>("POST", `/api/users/${name}/keys`, { body: {} });
  const run = await client.start(id, { input: { order: 7 } });
  const sent = await new Client({ apiKey: token }).sendSignal({ name: id, key: 7, data: "paid" });
  assert.deepEqual([sent.run_id, (await client.get(run.id)).output?.wait], [run.id, "paid"]);
  assert.equal((await client.pauseSchedule(id)).next_at, null);
  assert.deepEqual([await client.unpauseSchedule(id)], await all(client.schedules({ workflow_id: id })));
});
