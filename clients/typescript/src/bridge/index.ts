export type { BridgeAnswer } from "./answers.js";
export { Bridge, type BridgeOptions } from "./bridge.js";
export { type Question, RetryLater, type Transport, webhook } from "./transport.js";
