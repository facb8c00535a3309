import { setTimeout as delay } from "node:timers/promises";

/** Rejects with the signal's own reason, as `fetch` does. */
export async function sleep(seconds: number, signal?: AbortSignal): Promise<void> {
  try {
    await delay(seconds * 1000, undefined, { signal });
  } finally {
    signal?.throwIfAborted();
  }
}

/** Rejects after `seconds`, or when `signal` aborts, even if `work` ignores the signal that it is given. */
export async function within<Result>(
  seconds: number,
  signal: AbortSignal | undefined,
  work: (signal: AbortSignal) => Result | Promise<Result>,
): Promise<Result> {
  signal?.throwIfAborted();
  // On Node 20, AbortSignal.any keeps a little memory for each call, and a bridge makes calls for months.
  const limit = new AbortController();
  const forward = () => limit.abort(signal?.reason);
  const timer = setTimeout(() => limit.abort(new Error(`no answer within ${seconds} seconds`)), seconds * 1000);
  signal?.addEventListener("abort", forward);
  try {
    return await new Promise<Result>((resolve, reject) => {
      limit.signal.addEventListener("abort", () => reject(limit.signal.reason));
      Promise.resolve(work(limit.signal)).then(resolve, reject);
    });
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", forward);
  }
}
