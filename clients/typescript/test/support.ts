import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";

// Without this, the tests would act on whatever server has `dev`'s default address.
assert(process.env.ORCHESTRATOR_URL, "Run these with `pytest tests/typescript`, which starts a server for them");
export const SERVER = process.env.ORCHESTRATOR_URL;

type Handler = (request: IncomingMessage, body: string, response: ServerResponse) => unknown;

/** A loopback server that lasts as long as the test. Returns its address. */
export async function serve(t: TestContext, handle: Handler, port = 0): Promise<string> {
  const server = createServer(async (request, response) => handle(request, await text(request), response));
  await once(server.listen(port, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

export async function all<Item>(items: AsyncIterable<Item>): Promise<Item[]> {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

export async function until<Value>(find: () => Value | Promise<Value>): Promise<NonNullable<Value>> {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await setTimeout(20)) {
    const found = await find();
    if (found) return found;
  }
  assert.fail(`Gave up waiting for ${find}`);
}
