#!/usr/bin/env node
/** `orchestrator-bridge`, which takes the options of `orchestrator bridge`. */

import { parseArgs } from "node:util";
import { Bridge, webhook } from "./bridge/index.js";
import { messageOf } from "./errors.js";

const HELP = `Usage: orchestrator-bridge (--socket PATH | --url URL) --webhook-url URL --decision-dir DIR [--workflow-id RUN]

Post open human gates to a webhook, and record the answers that come back as files.

  --socket PATH       The server's control socket.
  --url URL           The API's base address, used with ORCHESTRATOR_API_KEY.
  --webhook-url URL   Where questions are posted. Or set ORCHESTRATOR_BRIDGE_WEBHOOK_URL.
  --decision-dir DIR  Where answers are written.
  --workflow-id RUN   Serve this run only, until it ends.`;

const TEXT = { type: "string" } as const;
const OPTIONS = {
  socket: TEXT,
  url: TEXT,
  "webhook-url": TEXT,
  "decision-dir": TEXT,
  "workflow-id": TEXT,
  help: { type: "boolean", short: "h" },
} as const;

function logger(level: string): (message: string) => void {
  return (message) => console.error(new Date().toISOString(), level, message);
}

async function main(): Promise<void> {
  const { values } = parseArgs({ options: OPTIONS });
  if (values.help) return console.log(HELP);
  const { socket, url, "decision-dir": decisionDir, "workflow-id": runId } = values;
  const webhookUrl = values["webhook-url"] ?? process.env.ORCHESTRATOR_BRIDGE_WEBHOOK_URL;
  if (!webhookUrl) throw new Error("Say where questions go with --webhook-url URL");
  if (!decisionDir) throw new Error("Say where answers are written with --decision-dir DIR");
  if (!socket === !url) throw new Error("Say where the server is with one of --socket PATH and --url URL");
  if (runId?.trim() === "") {
    throw new Error("--workflow-id is empty. Give a run's id, or leave the option out to serve every run.");
  }
  const log = { info: logger("INFO"), warn: logger("WARNING") };
  const bridge = new Bridge({ socket, url, transport: webhook(webhookUrl), decisionDir, runId, log });
  console.log(`The bridge is running, and reads answers from ${decisionDir}`);
  await bridge.run();
}

try {
  await main();
} catch (error) {
  console.error(`Error: ${messageOf(error)}`);
  process.exitCode = 1;
}
