/** What `upload` sends. */

import { openAsBlob } from "node:fs";
import { stat } from "node:fs/promises";
import { basename } from "node:path";
import { messageOf, OrchestratorError } from "./errors.js";
import type { WriteOptions } from "./http.js";

const MOST_MIB = 25;

export interface UploadOptions extends WriteOptions {
  /** As reviewers will see it. By default the name in the path, or that of a `File`. */
  name?: string;
}

export async function contentOf(source: string | Blob | Uint8Array, name?: string) {
  const body = await blobOf(source);
  if (body.size > MOST_MIB * 2 ** 20) {
    throw new OrchestratorError("too_large", `The file is larger than the limit of ${MOST_MIB} MiB`);
  }
  name ??= typeof source === "string" ? basename(source) : (source as { name?: string }).name;
  if (!name) throw new OrchestratorError("invalid_request", "To upload bytes, give the file a `name`");
  return { body, name };
}

/** A file on disk is read only as it is sent. */
async function blobOf(source: string | Blob | Uint8Array): Promise<Blob> {
  if (source instanceof Blob) return source;
  if (source instanceof Uint8Array) return new Blob([new Uint8Array(source)]);
  try {
    if (!(await stat(source)).isFile()) throw new Error("it is not an ordinary file");
    return await openAsBlob(source);
  } catch (error) {
    throw new OrchestratorError("invalid_request", `${source} cannot be uploaded: ${messageOf(error)}`);
  }
}
