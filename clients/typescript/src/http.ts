/** How the client talks to a server: safe retries, paging, and refusals as our errors. */

import { messageOf, OrchestratorError, refuseUnknown } from "./errors.js";
import { isObject, parse, stringify } from "./json.js";
import { sleep, within } from "./timing.js";
import type { Page } from "./types.js";

const DEV_URL = "http://127.0.0.1:8000";
const FIRST_PAUSE_SECONDS = 0.1;
const LONGEST_PAUSE_SECONDS = 5;
const LONGEST_TIMEOUT_SECONDS = 86_400;
const PAGE_SIZE = 200;
// After one of these errors the request has not arrived, so even a POST without a key can be sent again.
const NOT_CONNECTED = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];
const CUT_OFF = ["UND_ERR_SOCKET", "ECONNRESET", "EPIPE"];
// Bad Gateway and Gateway Timeout: what a proxy answers when the server stops in the middle of a request.
const CUT_OFF_BEHIND_A_PROXY = [502, 504];

/** An `unavailable` after a connection broke, so the server may have acted on the request. */
export class ReplyLost extends OrchestratorError {}

export interface ClientOptions {
  /** By default ORCHESTRATOR_URL, or else the address of `orchestrator dev`. */
  url?: string;
  /** By default ORCHESTRATOR_API_KEY. */
  apiKey?: string;
  /** For each HTTP request; 60 by default. To limit a whole call, give it an `AbortSignal`. */
  timeoutSeconds?: number;
  /** 3 by default. */
  retries?: number;
}

export interface CallOptions {
  signal?: AbortSignal;
}

export interface WriteOptions extends CallOptions {
  /** A repeat with the same key takes effect once, even from another process. */
  idempotencyKey?: string;
}

export interface RequestOptions extends WriteOptions {
  /** Sent as JSON, unless it is a `Blob`, whose bytes are sent. */
  body?: unknown;
  /** Those that are null or undefined are left out. */
  query?: Record<string, string | number | boolean | null | undefined>;
}

export interface ListOptions extends CallOptions {
  /** The most items to give. By default all. */
  limit?: number;
}

export class Http {
  readonly url: string;
  readonly timeoutSeconds: number;
  readonly #token: string;
  readonly #retries: number;

  constructor({ url, apiKey, timeoutSeconds = 60, retries = 3, ...rest }: ClientOptions) {
    refuseUnknown(rest, "A client");
    const address = webAddress(url || process.env.ORCHESTRATOR_URL || DEV_URL);
    if (!address || address.username || address.password || address.search) {
      throw new OrchestratorError("setup", `The server's address must be like ${DEV_URL}. Check ORCHESTRATOR_URL.`);
    }
    this.#token = (apiKey ?? process.env.ORCHESTRATOR_API_KEY ?? "").trim();
    if (/[^ -~]/.test(this.#token)) {
      throw new OrchestratorError("setup", "The API key has characters that no key has. Check ORCHESTRATOR_API_KEY.");
    }
    if (!(timeoutSeconds > 0 && timeoutSeconds <= LONGEST_TIMEOUT_SECONDS)) {
      throw new OrchestratorError("setup", `timeoutSeconds must be above 0, and at most ${LONGEST_TIMEOUT_SECONDS}`);
    }
    this.url = address.origin + address.pathname.replace(/\/+$/, "");
    this.timeoutSeconds = timeoutSeconds;
    this.#retries = retries;
  }

  request<Result>(method: string, route: string, options: RequestOptions = {}): Promise<Result> {
    return this.#send(method, route, options, (response) => this.#read<Result>(response));
  }

  download(route: string, options: CallOptions): Promise<Blob> {
    return this.#send("GET", route, options, (response) => (response.ok ? response.blob() : this.#read(response)));
  }

  /** A request that may have arrived is sent again only if it is a GET or has an idempotency key. */
  async #send<Result>(
    method: string,
    route: string,
    options: RequestOptions,
    read: (response: Response) => Promise<Result>,
  ): Promise<Result> {
    const { signal, idempotencyKey } = options;
    const url = this.#address(route, options.query);
    const body = options.body === undefined || options.body instanceof Blob ? options.body : stringify(options.body);
    const headers = this.#headers(idempotencyKey);
    if (body instanceof Blob) headers.set("Content-Type", "application/octet-stream");
    const repeatable = method === "GET" || idempotencyKey !== undefined;
    let wasCutOff = false;
    for (let attempt = 0; ; attempt++) {
      let failure: OrchestratorError;
      let mayRepeat = repeatable;
      try {
        return await within(this.timeoutSeconds, signal, async (signal) => {
          const response = await fetch(url, { method, headers, body, signal, redirect: "manual" });
          wasCutOff ||= CUT_OFF_BEHIND_A_PROXY.includes(response.status);
          return read(response);
        });
      } catch (error) {
        signal?.throwIfAborted();
        const cause = (error as { cause?: { code?: string } }).cause?.code ?? "";
        wasCutOff ||= CUT_OFF.includes(cause);
        if (error instanceof OrchestratorError) {
          failure = error;
        } else if (NOT_CONNECTED.includes(cause)) {
          const remedy = "Start it with `orchestrator dev`, or set ORCHESTRATOR_URL to its address.";
          failure = unavailable(`No server answers at ${this.url} (${messageOf(error)}). ${remedy}`);
          mayRepeat = true;
        } else {
          const remedy = method === "GET" ? "Try again." : "Check whether the request took effect.";
          failure = unavailable(`${this.url} gave no answer (${messageOf(error)}). ${remedy}`);
        }
      }
      if (failure.code !== "unavailable") throw failure;
      if (!(mayRepeat && attempt < this.#retries))
        throw wasCutOff ? new ReplyLost(failure.code, failure.message) : failure;
      await sleep(Math.min(FIRST_PAUSE_SECONDS * 3 ** attempt, LONGEST_PAUSE_SECONDS), signal);
    }
  }

  /** Fetches pages as they are needed. */
  async *items<Item>(route: string, filters: object, { limit = Infinity, signal }: ListOptions): AsyncGenerator<Item> {
    let cursor: string | null = null;
    for (let left = limit; left > 0; ) {
      const query = { ...filters, cursor, limit: Math.min(left, PAGE_SIZE) };
      const page: Page<Item> = await this.request("GET", route, { query, signal });
      yield* page.items;
      left -= page.items.length;
      cursor = page.next_cursor;
      if (!cursor) return;
    }
  }

  notOurServer(answer: string): OrchestratorError {
    const message = `${this.url} does not answer as Orchestrator does (${answer}). Check ORCHESTRATOR_URL.`;
    return new OrchestratorError("setup", message);
  }

  #address(route: string, query: RequestOptions["query"] = {}): URL {
    // Anything else could extend the host's name, and send the key there.
    if (!route.startsWith("/")) throw new OrchestratorError("invalid_request", "A route must start with /");
    const url = new URL(this.url + route);
    for (const [name, value] of Object.entries(query) as [string, unknown][]) {
      if (value != null) url.searchParams.set(name, value instanceof Date ? value.toJSON() : String(value));
    }
    return url;
  }

  #headers(idempotencyKey: string | undefined): Headers {
    const headers = new Headers({ "Content-Type": "application/json" });
    if (this.#token) headers.set("Authorization", `Bearer ${this.#token}`);
    if (idempotencyKey === undefined) return headers;
    if (!/^[!-~]([ -~]*[!-~])?$/.test(idempotencyKey)) {
      const message = "An idempotency key must be printable ASCII, not empty, with no space at either end";
      throw new OrchestratorError("invalid_request", message);
    }
    headers.set("Idempotency-Key", idempotencyKey);
    return headers;
  }

  async #read<Result>(response: Response): Promise<Result> {
    if (response.status === 204) return null as Result;
    const answer = jsonOrUndefined(await response.text());
    const held = response.headers.get("Orchestrator-Change");
    if (held) {
      const message = `Not done yet: a second person must approve this change. It is made when they approve run ${held}`;
      throw new OrchestratorError("awaits_approval", message, { run_id: held });
    }
    if (response.ok && answer !== undefined) return answer as Result;
    const error = isObject(answer) && answer.error;
    if (isObject(error) && typeof error.code === "string" && typeof error.message === "string") {
      throw new OrchestratorError(error.code, error.message, error.details);
    }
    const status = `${response.status} ${response.statusText}`.trim();
    // A 5xx without our error in it is most likely from a proxy.
    throw response.status >= 500
      ? unavailable(`${this.url} answered ${status}. Try again.`)
      : this.notOurServer(status);
  }
}

/** An id as one part of a route, so that it cannot lead to another route. */
export function segment(id: string): string {
  if (typeof id !== "string" || id.includes("/") || ["", ".", ".."].includes(id)) {
    throw new OrchestratorError("not_found", `Nothing has the id '${String(id).slice(0, 80)}'`);
  }
  return encodeURIComponent(id.toWellFormed());
}

/** Undefined unless the text is an http or https address. */
export function webAddress(text: string): URL | undefined {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  return url?.protocol === "http:" || url?.protocol === "https:" ? url : undefined;
}

function unavailable(message: string): OrchestratorError {
  return new OrchestratorError("unavailable", message);
}

function jsonOrUndefined(text: string): unknown {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}
