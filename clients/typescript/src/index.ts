export { Client } from "./client.js";
export { type ErrorCode, OrchestratorError, Rejected } from "./errors.js";
export type { UploadOptions } from "./files.js";
export type { CallOptions, ClientOptions, ListOptions, RequestOptions, WriteOptions } from "./http.js";
export { type Receipt, type VerifyOptions, verify } from "./receipts.js";
export type * from "./types.js";
export { verifyWebhook, type WebhookMessage } from "./webhooks.js";
