import { randomUUID } from "node:crypto";
import { hasCode, Rejected, refuseUnknown } from "./errors.js";
import { contentOf, type UploadOptions } from "./files.js";
import {
  type CallOptions,
  type ClientOptions,
  Http,
  type ListOptions,
  ReplyLost,
  type RequestOptions,
  segment,
  type WriteOptions,
} from "./http.js";
import { sleep } from "./timing.js";
import type {
  Answer,
  Approval,
  ApprovalFilters,
  ApprovalRequest,
  Approved,
  DecidedRun,
  DecisionFields,
  DecisionResult,
  GateReceipt,
  InsightFilters,
  Insights,
  ListedDecision,
  Returned,
  Run,
  RunEvent,
  RunFilters,
  RunSummary,
  Schedule,
  SentSignal,
  SignalFields,
  StartFields,
  Step,
  StoredFile,
} from "./types.js";

// Short enough for proxies, which commonly give up on a silent connection after a minute.
const LONG_POLL_SECONDS = 25;
const RECONNECT_SECONDS = 0.5;
const FIRST_POLL_SECONDS = 0.02;
const LONGEST_POLL_SECONDS = 1;

/** Mirrors the REST routes. It throws `OrchestratorError`, or the reason of an `AbortSignal` that aborts. */
export class Client {
  readonly #http: Http;

  constructor(options: ClientOptions = {}) {
    this.#http = new Http(options);
  }

  /**
   * Asks for approval and waits, through restarts of the server. It returns only if the request is approved, and
   * otherwise throws `Rejected`. If `signal` aborts, the request stays open, and the same `idempotencyKey` joins it.
   */
  async ask<Values extends object = Record<string, unknown>>(
    request: ApprovalRequest<Values>,
    options: WriteOptions = {},
  ): Promise<Approved<Returned<Values>>> {
    const { signal, idempotencyKey = randomUUID() } = options;
    let run: Run | undefined;
    let mayExist = false;
    while (!run) {
      try {
        run = await this.submit(request, { ...options, idempotencyKey });
        if (!run?.id) throw this.#http.notOurServer("it gave no run");
      } catch (error) {
        // A server that died after storing the request will show it to reviewers, so somebody must wait for it.
        mayExist ||= error instanceof ReplyLost;
        if (!mayExist || !hasCode(error, "unavailable")) throw error;
        await sleep(RECONNECT_SECONDS, signal);
      }
    }
    return this.answer(run.id, { signal });
  }

  /** Makes a request without waiting. `answer(run.id)` waits later. */
  async submit(request: ApprovalRequest<object>, options: WriteOptions = {}): Promise<Run> {
    if (request.workflow === undefined) return this.#postOnce("/api/requests", request, options);
    const { workflow, values, requested_by, ...rest } = request;
    refuseUnknown(rest, "A request that names a workflow has that workflow's prompt and policy, so it");
    return this.start(workflow, { input: values as StartFields["input"], requested_by }, options);
  }

  /** Waits for any run to end. Like `ask`, it returns only if the run is approved, and otherwise throws `Rejected`. */
  async answer<Values = Record<string, unknown>>(
    runId: string,
    { signal, ...rest }: CallOptions = {},
  ): Promise<Approved<Values>> {
    refuseUnknown(rest, "`answer`");
    const query = { wait: Math.min(LONG_POLL_SECONDS, this.#http.timeoutSeconds / 2) };
    for (;;) {
      let answer: Answer;
      try {
        answer = await this.request("GET", `${runRoute(runId)}/answer`, { query, signal });
      } catch (error) {
        if (!hasCode(error, "unavailable", "internal")) throw error;
        await sleep(RECONNECT_SECONDS, signal);
        continue;
      }
      if (answer?.run_id !== runId) throw this.#http.notOurServer("it gave no answer for this run");
      if (answer.approved === true) return answer as Approved<Values>;
      if (answer.outcome) throw new Rejected(answer);
    }
  }

  async start(workflowId: string, fields: StartFields = {}, options: WriteOptions = {}): Promise<Run> {
    return this.#postOnce(`/api/workflows/${segment(workflowId)}/runs`, fields, options);
  }

  async get(runId: string, { signal }: CallOptions = {}): Promise<Run> {
    return this.request("GET", runRoute(runId), { signal });
  }

  /** Returns the run once it is paused or has ended. */
  async wait(runId: string, { signal }: CallOptions = {}): Promise<Run> {
    for (let pause = FIRST_POLL_SECONDS; ; pause = Math.min(pause * 1.5, LONGEST_POLL_SECONDS)) {
      const run = await this.get(runId, { signal });
      if (run.status !== "pending" && run.status !== "running") return run;
      await sleep(pause, signal);
    }
  }

  /** Newest first. */
  runs(filters: RunFilters = {}, options: ListOptions = {}): AsyncGenerator<RunSummary> {
    return this.#http.items("/api/runs", filters, options);
  }

  /** The run's events so far, oldest first. */
  async *events(runId: string, options: ListOptions = {}): AsyncGenerator<RunEvent> {
    yield* this.#http.items<RunEvent>(`${runRoute(runId)}/events`, {}, options);
  }

  /** In the order created, each with its whole input and output, even where `get` had to leave those out. */
  async *steps(runId: string, options: ListOptions = {}): AsyncGenerator<Step> {
    yield* this.#http.items<Step>(`${runRoute(runId)}/steps`, {}, options);
  }

  /** One for each time that a gate of the run was decided, in that order. `verify` checks its `token`. */
  async *receipts(runId: string, options: ListOptions = {}): AsyncGenerator<GateReceipt> {
    yield* this.#http.items<GateReceipt>(`${runRoute(runId)}/receipts`, {}, options);
  }

  /** Also withdraws a request. */
  async cancel(runId: string, fields: { reason?: string } = {}, { signal }: CallOptions = {}): Promise<Run> {
    return this.request("POST", `${runRoute(runId)}/cancel`, { body: fields, signal });
  }

  async resume(runId: string, { signal }: CallOptions = {}): Promise<Run> {
    return this.request("POST", `${runRoute(runId)}/resume`, { signal });
  }

  /** Open human gates, oldest first. With `mine`, those that the caller can sign now. */
  approvals(filters: ApprovalFilters = {}, options: ListOptions = {}): AsyncGenerator<Approval> {
    return this.#http.items("/api/approvals", filters, options);
  }

  /** Pass the `activation_id` and `stage` that the user saw, so that the decision cannot apply to another gate. */
  async approve(runId: string, fields: DecisionFields = {}, options: WriteOptions = {}): Promise<DecidedRun> {
    return this.#decide(runId, true, fields, options);
  }

  async reject(runId: string, fields: DecisionFields = {}, options: WriteOptions = {}): Promise<DecidedRun> {
    return this.#decide(runId, false, fields, options);
  }

  /** Up to 100 decisions. Each is judged and recorded alone, so read every result's `ok`. */
  async decideSeveral(decisions: ListedDecision[], { signal }: CallOptions = {}): Promise<DecisionResult[]> {
    // Each names its stage, so a retry is safe. The key is what tells `request` so.
    const options = { body: { decisions }, signal, idempotencyKey: randomUUID() };
    return (await this.request<{ results: DecisionResult[] }>("POST", "/api/approvals/decide", options)).results;
  }

  /** Uploads the file at a path, or bytes with a `name`. A file that no run takes is removed after a day. */
  async upload(source: string | Blob | Uint8Array, options: UploadOptions = {}): Promise<StoredFile> {
    const { signal, idempotencyKey = randomUUID(), name: chosen, ...rest } = options;
    refuseUnknown(rest, "`upload`");
    const { body, name } = await contentOf(source, chosen);
    return this.request("POST", "/api/files", { body, query: { name }, signal, idempotencyKey });
  }

  /** The bytes of a file that the run holds. */
  async download(runId: string, file: StoredFile, { signal }: CallOptions = {}): Promise<Blob> {
    return this.#http.download(`${runRoute(runId)}/files/${segment(file?.$file)}`, { signal });
  }

  /** Gives a signal to the step that has waited longest for it. If none waits, it is kept for the first that does. */
  async sendSignal(fields: SignalFields, options: WriteOptions = {}): Promise<SentSignal> {
    return this.#postOnce("/api/signals", fields, options);
  }

  schedules(filters: { workflow_id?: string } = {}, options: ListOptions = {}): AsyncGenerator<Schedule> {
    return this.#http.items("/api/schedules", filters, options);
  }

  async pauseSchedule(workflowId: string, name = "default", { signal }: CallOptions = {}): Promise<Schedule> {
    return this.request("POST", `${scheduleRoute(workflowId, name)}/pause`, { signal });
  }

  async unpauseSchedule(workflowId: string, name = "default", { signal }: CallOptions = {}): Promise<Schedule> {
    return this.request("POST", `${scheduleRoute(workflowId, name)}/unpause`, { signal });
  }

  /** Where requests wait, by gate and by user. It needs the capability `audit`. */
  async insights(filters: InsightFilters = {}, { signal }: CallOptions = {}): Promise<Insights> {
    return this.request("GET", "/api/insights", { query: filters, signal });
  }

  /** Calls any route, such as `/api/users`, and returns its JSON. */
  request<Result = unknown>(method: string, route: string, options: RequestOptions = {}): Promise<Result> {
    return this.#http.request(method.toUpperCase(), route, options);
  }

  #decide(runId: string, approved: boolean, fields: DecisionFields, options: WriteOptions): Promise<DecidedRun> {
    // Otherwise `approve(id, { approved: false })` would do the opposite of what either part says.
    if ("approved" in fields) refuseUnknown({ approved }, approved ? "`approve`" : "`reject`");
    return this.#postOnce(`${runRoute(runId)}/approve`, { ...fields, approved }, options);
  }

  /** Always sends an idempotency key, so that a retry cannot start a second run or pass the run's next gate. */
  #postOnce<Result>(route: string, body: object, options: WriteOptions): Promise<Result> {
    const { signal, idempotencyKey = randomUUID(), ...rest } = options;
    refuseUnknown(rest, "The options' object, which is for `signal` and `idempotencyKey`,");
    return this.request("POST", route, { body, signal, idempotencyKey });
  }
}

function runRoute(runId: string): string {
  return `/api/runs/${segment(runId)}`;
}

function scheduleRoute(workflowId: string, name: string): string {
  return `/api/workflows/${segment(workflowId)}/schedules/${segment(name)}`;
}
