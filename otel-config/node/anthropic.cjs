// Anthropic's SDK traces itself from a table of a response's fields, which lacks some that change
// the price. It has no public way to add them. Where the table is gone, calls are recorded without.
"use strict";

const { dirname, join } = require("node:path");

/** The table can only name single values, so each of the first iterations has its own attributes. */
const ITERATIONS = 32;
const ITERATION = "anthropic.iteration.";
const CACHED = [
  ["cache_read_input_tokens"],
  ["cache_creation_input_tokens"],
  ["cache_creation", "ephemeral_1h_input_tokens"],
];
const FIELDS = [
  ["tokenledger.inference_geo", ["usage", "inference_geo"], "string"],
  ["tokenledger.service_tier", ["usage", "service_tier"], "string"],
  ["tokenledger.speed", ["usage", "speed"], "string"],
  ["tokenledger.usage.web_searches", ["usage", "server_tool_use", "web_search_requests"], "integer"],
  ...Array.from({ length: ITERATIONS }, (_, nth) =>
    [["type"], ...CACHED].map((path) => [
      `${ITERATION}${nth}.${path.at(-1)}`,
      ["usage", "iterations", nth, ...path],
      path[0] === "type" ? "string" : "integer",
    ]),
  ).flat(),
];

/**
 * The files that `extend` takes, or none if the SDK is not installed. Its modules refer to one
 * another, so they are to be loaded in this order, as the program would.
 * @param {"js" | "mjs"} extension for `require`, or for `import`
 */
function tracingFiles(extension) {
  try {
    const folder = dirname(require.resolve("@anthropic-ai/sdk"));
    const names = ["index", "internal/tracing", "lib/internal/tracing/streaming"];
    return names.map((name) => join(folder, `${name}.${extension}`));
  } catch {
    return [];
  }
}

/** @param {any[]} modules */
function extend([, tracing, streaming]) {
  tracing?.SPAN_ATTRIBUTES["anthropic.messages.create"].response.push(...FIELDS);
  // A stream tells of its searches only as it ends.
  streaming?.TOTALS_IN_MESSAGE_DELTA.push("server_tool_use");
}

/**
 * How much of the input of a call's compactions was cached.
 * @param {import("@opentelemetry/api").Attributes} attributes
 */
function compactions(attributes) {
  /** @type {Record<string, number>} */
  const sums = {};
  for (let nth = 0; nth < ITERATIONS; nth++) {
    if (attributes[`${ITERATION}${nth}.type`] !== "compaction") continue;
    for (const name of CACHED.map((path) => path.at(-1))) {
      const key = `anthropic.usage.compaction.${name}`;
      sums[key] = (sums[key] ?? 0) + Number(attributes[`${ITERATION}${nth}.${name}`] ?? 0);
    }
  }
  return sums;
}

module.exports = { compactions, extend, tracingFiles };
