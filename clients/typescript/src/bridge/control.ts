/** Calls the control protocol, over the socket or over HTTP. Refusals are thrown as our errors. */

import { connect } from "node:net";
import { messageOf, OrchestratorError } from "../errors.js";
import { Http } from "../http.js";
import { parse, stringify } from "../json.js";
import { within } from "../timing.js";

const TIMEOUT_SECONDS = 60;
const INVALID_PARAMS = -32602;
// The errors that connecting gives while the server is down or busy.
const NO_SERVER = ["ENOENT", "ECONNREFUSED", "ECONNRESET", "EAGAIN"];

interface Reply {
  result?: object;
  error?: { code: number; message: string; data?: { code?: string; details?: unknown } };
}

export interface ServerOptions {
  /** The path of the server's control socket. Without it, HTTP is used. */
  socket?: string;
  /** By default ORCHESTRATOR_URL, or else the address of `orchestrator dev`. */
  url?: string;
  /** By default ORCHESTRATOR_API_KEY. */
  apiKey?: string;
}

export class Control {
  readonly #exchange: (request: object, signal?: AbortSignal) => Promise<unknown>;

  constructor({ socket, url, apiKey }: ServerOptions) {
    if (socket) {
      this.#exchange = (request, signal) => overSocket(socket, `${stringify(request)}\n`, signal);
    } else {
      const http = new Http({ url, apiKey, timeoutSeconds: TIMEOUT_SECONDS });
      this.#exchange = (body, signal) => http.request("POST", "/api/rpc", { body, signal });
    }
  }

  async call<Result>(method: string, params: object, signal?: AbortSignal): Promise<Result> {
    const reply = (await this.#exchange({ jsonrpc: "2.0", id: 1, method, params }, signal)) as Reply | null;
    if (reply?.result) return reply.result as Result;
    if (!reply?.error?.message) {
      const message = "The answer is not in the control protocol. Check the socket's path or the server's address.";
      throw new OrchestratorError("setup", message);
    }
    const { code, message, data } = reply.error;
    const ourCode = data?.code ?? (code === INVALID_PARAMS ? "invalid_request" : "internal");
    throw new OrchestratorError(ourCode, message, data?.details);
  }
}

/** Connects anew for each call, so that a server restart leaves no stale connection. */
async function overSocket(path: string, line: string, signal?: AbortSignal): Promise<unknown> {
  const connection = connect({ path }).setEncoding("utf8");
  try {
    connection.write(line);
    const chunks: string[] = [];
    await within(TIMEOUT_SECONDS, signal, async () => {
      for await (const chunk of connection) {
        chunks.push(chunk);
        if (chunk.includes("\n")) break;
      }
    });
    return parse(chunks.join(""));
  } catch (error) {
    signal?.throwIfAborted();
    const { syscall, code = "" } = error as NodeJS.ErrnoException;
    if (syscall !== "connect") {
      throw new OrchestratorError("unavailable", `${path} gave no answer. Check whether the request took effect.`);
    }
    throw NO_SERVER.includes(code)
      ? new OrchestratorError(
          "unavailable",
          `No server answers on ${path}. Start it with --control-socket and that path.`,
        )
      : new OrchestratorError("setup", `Cannot open the control socket ${path}: ${messageOf(error)}`);
  } finally {
    connection.destroy();
  }
}
