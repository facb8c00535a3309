/** Names for the API's types. Their fields are spelled as the API spells them. */

import type { components } from "./schemas.js";

type Schemas = components["schemas"];

export type Answer = Schemas["Answer"];
export type Approval = Schemas["Approval"];
export type ApprovalFilters = Schemas["ApprovalFilters"];
export type DecidedRun = Schemas["DecidedRun"];
export type DecisionFields = Omit<Schemas["DecisionRequest"], "approved">;
export type DecisionResult = Schemas["DecisionResult"];
export type Gate = Schemas["Gate"];
export type GateReceipt = Schemas["GateReceipt"];
export type InsightFilters = Schemas["InsightFilters"];
export type Insights = Schemas["Insights"];
export type ListedDecision = Schemas["ListedDecision"];
export type Run = Schemas["Run"];
export type RunEvent = Schemas["Event"];
export type RunFilters = Schemas["RunFilters"];
export type RunSummary = Schemas["RunSummary"];
export type Schedule = Schemas["Schedule"];
export type SentSignal = Schemas["SentSignal"];
export type SignalFields = Schemas["SignalRequest"];
export type StartFields = Schemas["StartRequest"];
export type Step = Schemas["Step"];

/** A request with its own prompt and policy, or one that names a saved workflow which has them. */
export type ApprovalRequest<Values extends object = Record<string, unknown>> =
  | (Omit<Schemas["ApprovalRequest"], "values"> & { values?: Values; workflow?: never })
  | { workflow: string; values?: Values; requested_by?: string | null; prompt?: never };

/** The type of a value once it has been to the server and back. */
export type Returned<Value> = Value extends { toJSON(): infer Written }
  ? Written
  : Value extends bigint
    ? number | bigint
    : Value extends object
      ? { [Key in keyof Value]: Returned<Value[Key]> }
      : Value;

/** The only kind of answer that `ask` and `answer` return. They throw `Rejected` for any other. */
export interface Approved<Values = Record<string, unknown>> extends Omit<Answer, "values"> {
  approved: true;
  outcome: "success";
  /** With the reviewer's edits. Act on these, and not on those that you sent. */
  values: Values;
}

/** Stands for an uploaded file. Put it, unchanged, anywhere in a run's input, a request's values or a vote's input. */
export type StoredFile = { $file: string; name: string; size: number; sha256: string };

export interface Page<Item> {
  items: Item[];
  next_cursor: string | null;
}
