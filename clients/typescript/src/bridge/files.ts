/**
 * The decision directory, which holds all of the bridge's state, in the same layout as the Python bridge's.
 *
 * Answers are written at the top. Each moves to `submitting/`, and once the server has replied to `recorded/` or
 * `refused/`. `asked/` says what each question was about. Every change is one rename, so the bridge may die at any point.
 */

import { randomUUID } from "node:crypto";
import fs from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { messageOf, OrchestratorError } from "../errors.js";
import { parse, stringify } from "../json.js";

const ANSWER_MIB = 8;
const ANSWER_NAME = /^decision-[^/\\]*\.json$/;

/** A question is asked again whenever one of these changes. */
export type Progress = [approvals: number, escalated: boolean, refusals: number];

/** One stage of one activation. An answer applies only to that stage, even if another is open by then. */
export interface SavedQuestion {
  run_id: string;
  node_id: string;
  gate_id: string;
  activation_id: string;
  stage: number;
  pinned: object | null;
  /** The gate has a subject, but leaves it to the decision to supply. */
  takes_subject: boolean;
  /** The gate's progress when the transport last accepted the question. */
  asked_at: Progress | null;
  refusals: number;
  /** Why the last answer was refused, until the transport has been told. */
  error: string | null;
  /** In seconds since 1970. */
  closed_at: number | null;
}

export interface AnswerFile {
  path: string;
  /** The name of the question that it answers. */
  question: string;
  size: bigint;
  writtenAt: bigint;
  /** Changes whenever the file is written to, or its permissions are corrected. */
  version: string;
}

export function questionName({ activation_id, stage }: { activation_id: string; stage: number }): string {
  return `decision-${activation_id}-stage-${stage}`;
}

/** Throws unless the file is whole JSON that the Python bridge would accept too. */
export function readAnswer(file: AnswerFile): unknown {
  if (file.size > ANSWER_MIB * 2 ** 20) throw new Error(`it is larger than the limit of ${ANSWER_MIB} MiB`);
  const bytes = fs.readFileSync(file.path);
  // Windows PowerShell saves text as UTF-16, with this mark first.
  const encoding = bytes[0] === 0xff && bytes[1] === 0xfe ? "utf-16le" : "utf-8";
  const answer = parse(new TextDecoder(encoding, { fatal: true }).decode(bytes), { keepFloats: true });
  stringify(answer); // Names any part that cannot be stored.
  return answer;
}

export class DecisionDirectory {
  readonly #path: string;

  constructor(path: string) {
    this.#path = resolve(path);
    try {
      fs.mkdirSync(path, { mode: 0o700, recursive: true });
      // Windows reports every writable directory as writable by all.
      if (process.platform !== "win32" && fs.statSync(path).mode & fs.constants.S_IWOTH) {
        throw new Error("any user could put a decision there. Run `chmod o-w` on it, or choose another.");
      }
      this.#folder("asked");
    } catch (error) {
      throw new OrchestratorError("setup", `Cannot use ${path} as the decision directory: ${messageOf(error)}`);
    }
  }

  *questions(): Generator<SavedQuestion> {
    const folder = this.#folder("asked");
    for (const name of fs.readdirSync(folder)) {
      try {
        const question = parse(fs.readFileSync(join(folder, name), "utf8")) as SavedQuestion;
        if (name === `${questionName(question)}.json`) yield question;
      } catch {
        // A damaged file is skipped, and its question is asked again.
      }
    }
  }

  remember(question: SavedQuestion): void {
    writeWhole(join(this.#folder("asked"), questionName(question)), stringify(question));
  }

  forget(question: SavedQuestion): void {
    fs.rmSync(join(this.#folder("asked"), `${questionName(question)}.json`), { force: true });
  }

  /** Adds an answer under a name of its own, so that it overwrites no other. */
  add(decisionFile: string, text: string): void {
    const question = questionOf(decisionFile);
    if (!ANSWER_NAME.test(decisionFile) || !fs.existsSync(join(this.#folder("asked"), `${question}.json`))) {
      throw new OrchestratorError(
        "not_found",
        `This bridge knows no question whose decision_file is '${decisionFile}'`,
      );
    }
    writeWhole(join(this.#path, uniqueName(question)), text);
  }

  /** Oldest first. */
  answers(): AnswerFile[] {
    return [this.#folder("submitting"), this.#path]
      .flatMap((folder) => fs.readdirSync(folder).map((name) => join(folder, name)))
      .flatMap((path) => (ANSWER_NAME.test(basename(path)) && answerFile(path)) || [])
      .sort((left, right) => Number(left.writtenAt - right.writtenAt));
  }

  isNew(file: AnswerFile): boolean {
    return dirname(file.path) === this.#path;
  }

  move(file: AnswerFile, folder: "submitting" | "recorded" | "refused"): AnswerFile {
    const path = join(this.#folder(folder), `${uniqueName(file.question)}.json`);
    fs.renameSync(file.path, path);
    return answerFile(path) ?? { ...file, path };
  }

  refuse(file: AnswerFile, why: string): void {
    fs.writeFileSync(this.move(file, "refused").path.replace(/json$/, "txt"), `${why}\n`);
  }

  #folder(name: string): string {
    const path = join(this.#path, name);
    if (!fs.existsSync(path)) fs.mkdirSync(path);
    return path;
  }
}

/** `NAME.json` answers a question. So does `NAME.anything.json`, which lets several users answer at once. */
function questionOf(path: string): string {
  return basename(path).replace(/\..*/s, "");
}

function uniqueName(question: string): string {
  return `${question}.${Date.now()}-${randomUUID()}`;
}

/** Undefined for a directory, a broken link, or a file that has just gone. */
function answerFile(path: string): AnswerFile | undefined {
  try {
    const stats = fs.statSync(path, { bigint: true });
    if (!stats.isFile()) return undefined;
    const version = [path, stats.size, stats.mtimeNs, stats.ctimeNs].join();
    return { path, question: questionOf(path), size: stats.size, writtenAt: stats.mtimeNs, version };
  } catch {
    return undefined;
  }
}

function writeWhole(stem: string, text: string): void {
  fs.writeFileSync(`${stem}.draft`, text);
  fs.renameSync(`${stem}.draft`, `${stem}.json`);
}
