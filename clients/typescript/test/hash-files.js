// Prints, as a JSON list, the bridge's response_hash for each file named, or why the bridge refuses that file.

import { statSync } from "node:fs";
import { responseHash } from "../dist/bridge/answers.js";
import { readAnswer } from "../dist/bridge/files.js";

function hash(path) {
  try {
    return responseHash(readAnswer({ path, size: statSync(path).size }));
  } catch (error) {
    return `refused: ${error.message}`;
  }
}

console.log(JSON.stringify(process.argv.slice(2).map(hash)));
