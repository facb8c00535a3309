// Prints src/schemas.ts, given the address of a server's /openapi.json. `make typescript-types` runs it.

import openapiTS, { astToString } from "openapi-typescript";

// Only what the client uses is generated: these schemas, all that they refer to, and the filters of these lists.
const SCHEMAS = [
  "Answer",
  "Approval",
  "ApprovalRequest",
  "DecidedRun",
  "DecisionRequest",
  "DecisionResult",
  "Event",
  "GateReceipt",
  "Insights",
  "ListedDecision",
  "Run",
  "RunSummary",
  "Schedule",
  "SentSignal",
  "SignalRequest",
  "StartRequest",
];
const FILTERS = { RunFilters: "/api/runs", ApprovalFilters: "/api/approvals", InsightFilters: "/api/insights" };

const document = await (await fetch(process.argv[2])).json();
const schemas = {};

function include(name) {
  if (name in schemas) return;
  schemas[name] = {}; // A schema may refer to itself.
  schemas[name] = trimmed(document.components.schemas[name]);
}

/** Drops the keywords that would only become noise in comments, and includes the schemas that this one refers to. */
function trimmed(schema) {
  const { title, format, default: _, ...kept } = schema;
  if (kept.$ref) include(kept.$ref.split("/").at(-1));
  if (kept.description) kept.description = kept.description.replaceAll("\n", " ");
  for (const key of ["anyOf", "oneOf", "allOf", "prefixItems"]) kept[key] &&= kept[key].map(trimmed);
  for (const key of ["items", "additionalProperties"]) {
    if (typeof kept[key] === "object") kept[key] = trimmed(kept[key]);
  }
  kept.properties &&= Object.fromEntries(Object.entries(kept.properties).map(([name, each]) => [name, trimmed(each)]));
  return kept;
}

SCHEMAS.forEach(include);
for (const [name, route] of Object.entries(FILTERS)) {
  const filters = document.paths[route].get.parameters.filter((each) => !["limit", "cursor"].includes(each.name));
  schemas[name] = trimmed({ type: "object", properties: Object.fromEntries(filters.map((f) => [f.name, f.schema])) });
}

const generated = await openapiTS({ openapi: document.openapi, info: document.info, components: { schemas } });
const types = astToString(generated.filter((node) => node.name?.text === "components"))
  .replaceAll(/\{\s+\[key: string\]: unknown;\s+\}/g, "Record<string, unknown>")
  .replaceAll("@description ", "")
  .replaceAll(/^ +\/\*\* @enum \{\w+\} \*\/\n|^ +\* @enum \{\w+\}\n/gm, "")
  .replaceAll("    ", "  ");
process.stdout.write(`// Generated from /openapi.json by \`make typescript-types\`. Do not edit.\n\n${types}`);
