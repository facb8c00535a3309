/** JSON that keeps every digit of an integer, and that can be written byte for byte as Python writes it. */

import { isInteger, parse as parseLosslessly } from "lossless-json";
import { OrchestratorError } from "./errors.js";

const NESTING = 64;
const INTEGER_DIGITS = 4300;

/** A number written like `1.0` or `1e3`. Python tells it from an integer, and a JavaScript number cannot. */
class WholeFloat {
  constructor(readonly value: number) {}
}

/** An integer that a number cannot hold safely becomes a bigint. `keepFloats` is for JSON that will be written again. */
export function parse(text: string, { keepFloats = false } = {}): unknown {
  return parseLosslessly(text, null, {
    onDuplicateKey: ({ newValue }) => newValue,
    parseNumber(digits) {
      const value = Number(digits);
      if (!isInteger(digits)) return keepFloats && Number.isInteger(value) ? new WholeFloat(value) : value;
      if (digits.replace("-", "").length >= INTEGER_DIGITS) {
        throw new SyntaxError(`an integer must have fewer than ${INTEGER_DIGITS} digits`);
      }
      return Number.isSafeInteger(value) ? value : BigInt(digits);
    },
  });
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === "[object Object]" && !(value instanceof WholeFloat);
}

interface Style {
  /** Sorted keys and only ASCII: the text of Python's `json.dumps(value, sort_keys=True)`. */
  canonical?: boolean;
  /** Refuse a number past 2^53, which may be an integer that has lost its last digits. */
  safeNumbers?: boolean;
}

/** Refuses, by its path, what `JSON.stringify` would silently change (NaN, a Map) and what the server cannot store. */
export function stringify(root: unknown, { canonical = false, safeNumbers = false }: Style = {}): string {
  const path: (string | number)[] = [];

  function refuse(cause: string): never {
    throw new OrchestratorError("invalid_request", path.length ? `${path.slice(0, 8).join(".")}: ${cause}` : cause);
  }

  function text(value: string): string {
    if (value.includes("\0")) refuse("text cannot hold a NUL character; remove it");
    if (!value.isWellFormed()) refuse("text cannot hold a lone surrogate; remove it");
    const quoted = JSON.stringify(value);
    return canonical ? quoted.replace(/[^ -~]/g, escaped) : quoted;
  }

  function number(value: number): string {
    if (!Number.isFinite(value)) refuse(`${value} is not a JSON number; use null or text`);
    if (Number.isSafeInteger(value)) return String(value);
    if (safeNumbers && Number.isInteger(value)) refuse(`${value} may have lost digits; use a bigint or text`);
    return pythonFloat(value);
  }

  function member(key: string | number, value: unknown): string {
    path.push(key);
    const written = write(value);
    path.pop();
    return written;
  }

  function write(given: unknown): string {
    if (given instanceof Date && Number.isNaN(given.getTime())) refuse("the Date is invalid");
    const value = hasToJson(given) ? given.toJSON() : given;
    if (typeof value === "string") return text(value);
    if (typeof value === "number") return number(value);
    if (value instanceof WholeFloat) return pythonFloat(value.value);
    if (value === null || typeof value === "boolean" || typeof value === "bigint") return String(value);
    if (path.length >= NESTING) refuse(`nested deeper than the limit of ${NESTING} levels`);
    if (Array.isArray(value)) return `[${Array.from(value, (each, index) => member(index, each)).join(", ")}]`;
    if (!isObject(value)) {
      const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
      refuse(`${kind} is not JSON; use text, numbers, booleans, arrays and objects`);
    }
    const keys = Object.keys(value).filter((key) => value[key] !== undefined);
    if (canonical) keys.sort(byCodePoint);
    return `{${keys.map((key) => `${text(key)}: ${member(key, value[key])}`).join(", ")}}`;
  }

  return write(root);
}

function hasToJson(value: unknown): value is { toJSON(): unknown } {
  return typeof (value as { toJSON?: unknown } | null)?.toJSON === "function";
}

function escaped(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

/** JavaScript sorts by UTF-16 units, which puts an emoji before U+E000 to U+FFFF. UTF-8 sorts as Python does. */
function byCodePoint(left: string, right: string): number {
  return Buffer.compare(Buffer.from(left), Buffer.from(right));
}

/** Python prints the same digits, but always with a point or an exponent, and switches to an exponent sooner. */
function pythonFloat(value: number): string {
  if (Object.is(value, -0)) return "-0.0";
  const size = Math.abs(value);
  if (size >= 1e16 || (size > 0 && size < 1e-4)) return value.toExponential().replace(/e-(\d)$/, "e-0$1");
  return Number.isInteger(value) ? `${value}.0` : String(value);
}
