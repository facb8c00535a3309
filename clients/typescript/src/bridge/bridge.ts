/** Gives open human gates to a transport, and submits the answers that come back. */

import { isDeepStrictEqual } from "node:util";
import { hasCode, messageOf, OrchestratorError, refuseUnknown } from "../errors.js";
import type { CallOptions } from "../http.js";
import { stringify } from "../json.js";
import { within } from "../timing.js";
import type { Approval, Page } from "../types.js";
import { type BridgeAnswer, Collector, type Log } from "./answers.js";
import { Control, type ServerOptions } from "./control.js";
import { DecisionDirectory, type Progress, questionName, type SavedQuestion } from "./files.js";
import { type Inspection, questionToSave, questionToShow } from "./questions.js";
import { RetryLater, type Transport } from "./transport.js";

const TICK_SECONDS = 0.2;
const LIST_SECONDS = 1;
// The longer the list of open gates, the less often it is read.
const PAUSE_PER_SECOND_OF_LISTING = 10;
const PAGE_SIZE = 1000;
const POSTS_AT_ONCE = 4;
const POST_SECONDS = 15;
const LONGEST_BACKOFF_SECONDS = 30;
// For this long, a late answer is moved to `refused/` with the server's explanation of what closed its gate.
const REMEMBER_CLOSED_SECONDS = 7 * 86_400;

export interface BridgeOptions extends ServerOptions {
  transport: Transport;
  /** Where questions and answers are kept. Whoever can write here can decide in anybody's name. */
  decisionDir: string;
  /** Serve this run only, until it ends. */
  runId?: string;
  /** `console` by default. */
  log?: Log;
  /** @internal In seconds. Tests move it. */
  clock?: () => number;
}

/** A question that the transport has been given. */
interface Post {
  question: SavedQuestion;
  progress: Progress;
  /** Never rejects. Once it has settled, `result` is set. */
  sending: Promise<unknown>;
  result?: "accepted" | { error: unknown };
}

export class Bridge {
  readonly #control: Control;
  readonly #transport: Transport;
  readonly #directory: DecisionDirectory;
  readonly #collector: Collector;
  readonly #runId: string | undefined;
  readonly #log: Log;
  readonly #clock: () => number;
  // These four are all by question name.
  readonly #questions = new Map<string, SavedQuestion>();
  readonly #posts = new Map<string, Post>();
  readonly #backoffs = new Map<string, { until: number; seconds: number }>();
  #open = new Map<string, Approval>();
  #listAt = -Infinity;
  #postAt = -Infinity;
  #hasConnected = false;

  constructor(options: BridgeOptions) {
    const { transport, decisionDir, runId, socket, url, apiKey, log = console, clock, ...rest } = options;
    refuseUnknown(rest, "A bridge");
    if (typeof transport !== "function") throw new OrchestratorError("setup", "`transport` must be a function");
    if (runId?.trim() === "")
      throw new OrchestratorError("setup", "`runId` is empty. Leave it out to serve every run.");
    this.#control = new Control({ socket, url, apiKey });
    this.#transport = transport;
    this.#directory = new DecisionDirectory(decisionDir);
    this.#runId = runId;
    this.#log = log;
    this.#clock = clock ?? (() => performance.now() / 1000);
    this.#collector = new Collector(this.#control, this.#directory, this.#clock, log);
    for (const question of this.#directory.questions()) {
      if (!runId || runId === question.run_id) this.#questions.set(questionName(question), question);
    }
  }

  /** Saves an answer for `run` to submit. If the server refuses it, the transport is asked again, and told why. */
  answer(decisionFile: string, answer: BridgeAnswer): void {
    this.#directory.add(decisionFile, stringify(answer, { safeNumbers: true }));
  }

  /** Serves until `signal` aborts or, with `runId`, until that run ends. It outlasts any outage of the server. */
  async run({ signal }: CallOptions = {}): Promise<void> {
    let lastError = "";
    while (!signal?.aborted) {
      try {
        const ending = await this.tick(signal);
        if (lastError) this.#log.info("The bridge is working again");
        lastError = "";
        if (ending) return this.#log.info(`The run has ended: ${ending}`);
      } catch (error) {
        if (signal?.aborted) break;
        if (!this.#mayPass(error)) throw error;
        const message = messageOf(error);
        if (message !== lastError) this.#log.warn(`${message.replace(/\.$/, "")}. The bridge keeps trying.`);
        lastError = message;
        this.#listAt = -Infinity;
      }
      // A finished post ends the pause, since the next question can then go out.
      const posts = lastError ? [] : this.sending;
      await within(lastError ? LIST_SECONDS : TICK_SECONDS, signal, () => Promise.race(posts)).catch(() => {});
    }
  }

  /** @internal If the bridge serves one run and that has ended, returns its outcome. */
  async tick(signal?: AbortSignal): Promise<string | undefined> {
    this.#handleFinishedPosts();
    const ending = this.#clock() >= this.#listAt ? await this.#refreshOpenGates(signal) : undefined;
    try {
      // Refreshing keeps a gate that has just closed from being asked again.
      if (await this.#collector.collect(this.#questions, signal)) await this.#refreshOpenGates(signal);
    } finally {
      await this.#postDueQuestions(signal);
    }
    return ending;
  }

  /** @internal The posts that have not been handled yet. */
  get sending(): Promise<unknown>[] {
    return [...this.#posts.values()].map((post) => post.sending);
  }

  /** Whether an error is one of the server or the disk that may go away by itself. */
  #mayPass(error: unknown): boolean {
    if (hasCode(error, "unauthenticated", "forbidden", "not_found")) return false;
    if (hasCode(error, "setup")) return this.#hasConnected;
    return error instanceof OrchestratorError || (error instanceof Error && "syscall" in error);
  }

  async #refreshOpenGates(signal?: AbortSignal): Promise<string | undefined> {
    const began = this.#clock();
    const run = { workflow_id: this.#runId };
    const status = this.#runId
      ? await this.#control.call<{ terminal_outcome: string }>("workflow.status", run, signal)
      : undefined;
    const open = new Map<string, Approval>();
    for (let cursor: string | null = ""; cursor !== null; ) {
      const page: Page<Approval> = await this.#control.call("gates.list", { ...run, cursor, limit: PAGE_SIZE }, signal);
      for (const item of page.items) open.set(questionName(item.gate), item);
      cursor = page.next_cursor;
    }
    this.#open = open;
    this.#hasConnected = true;
    this.#listAt = this.#clock() + Math.max(LIST_SECONDS, (this.#clock() - began) * PAUSE_PER_SECOND_OF_LISTING);
    this.#noteClosedQuestions();
    return status?.terminal_outcome || undefined;
  }

  #noteClosedQuestions(): void {
    const now = Date.now() / 1000;
    for (const [name, question] of this.#questions) {
      if (this.#open.has(name) !== (question.closed_at === null)) {
        question.closed_at = this.#open.has(name) ? null : now;
        this.#directory.remember(question);
        this.#backoffs.delete(name);
      } else if (question.closed_at && now - question.closed_at > REMEMBER_CLOSED_SECONDS) {
        this.#directory.forget(question);
        this.#questions.delete(name);
      }
    }
  }

  async #postDueQuestions(signal?: AbortSignal): Promise<void> {
    for (const [name, item] of this.#open) {
      if (this.#posts.size >= POSTS_AT_ONCE || this.#clock() < this.#postAt) return;
      const known = this.#questions.get(name);
      const progress: Progress = [item.gate.approvals, item.gate.escalated, known?.refusals ?? 0];
      if (item.gate.unresolved.length || this.#posts.has(name) || isDeepStrictEqual(known?.asked_at, progress))
        continue;
      if (this.#clock() < (this.#backoffs.get(name)?.until ?? -Infinity)) continue;
      try {
        await this.#post(name, item, progress, signal);
      } catch (error) {
        if (!hasCode(error, "not_found")) throw error;
        this.#open.delete(name); // Removed or hidden since it was listed.
      }
    }
  }

  async #post(name: string, item: Approval, progress: Progress, signal?: AbortSignal): Promise<void> {
    const inspection = await this.#control.call<Inspection>("workflow.inspect", { workflow_id: item.run_id }, signal);
    const question = this.#questions.get(name) ?? questionToSave(item, inspection);
    this.#directory.remember(question); // Saved before posting, since the answer may come after a restart.
    this.#questions.set(name, question);
    const shown = questionToShow(item, inspection, question.error);
    const sending = within(POST_SECONDS, signal, (signal) => this.#transport(shown, signal)).then(
      () => (post.result = "accepted"),
      (error: unknown) => (post.result = { error }),
    );
    const post: Post = { question, progress, sending };
    this.#posts.set(name, post);
  }

  #handleFinishedPosts(): void {
    for (const [name, { question, progress, result }] of this.#posts) {
      if (!result) continue;
      this.#posts.delete(name);
      if (result !== "accepted") {
        this.#backOff(name, question, result.error);
        continue;
      }
      this.#backoffs.delete(name);
      const [, , refusalsReported] = progress;
      if (question.refusals === refusalsReported) {
        question.asked_at = progress;
        question.error = null;
        this.#directory.remember(question);
      }
      this.#log.info(`Asked about gate ${JSON.stringify(question.gate_id)} at ${question.activation_id}`);
    }
  }

  #backOff(name: string, question: SavedQuestion, error: unknown): void {
    const last = this.#backoffs.get(name);
    const seconds = last ? Math.min(2 * last.seconds, LONGEST_BACKOFF_SECONDS) : 1;
    this.#backoffs.set(name, { until: this.#clock() + seconds, seconds });
    const pause = (error instanceof RetryLater && error.seconds) || TICK_SECONDS;
    this.#postAt = Math.max(this.#postAt, this.#clock() + pause);
    const why = JSON.stringify(messageOf(error));
    this.#log.warn(`Asking about ${question.activation_id} failed, and will be tried again: ${why}`);
  }
}
