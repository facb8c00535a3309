// A bridge that the repository's tests/bridge moves a tick at a time. Each line in is a command, and gets a line out.

import { createInterface } from "node:readline";
import { Bridge, webhook } from "../dist/bridge/index.js";

const [socket, webhookUrl, decisionDir, runId] = process.argv.slice(2);
const log = { info: console.error, warn: console.error };
let now = 0;
const bridge = new Bridge({ socket, transport: webhook(webhookUrl), decisionDir, runId, log, clock: () => now });

for await (const line of createInterface({ input: process.stdin })) {
  const command = JSON.parse(line);
  now = command.now;
  const ending = await bridge.tick();
  if (command.await_posts) await Promise.all(bridge.sending);
  console.log(JSON.stringify(ending ?? null));
}
