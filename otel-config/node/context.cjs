// Whose work the calls in a task are.
"use strict";

const { AsyncLocalStorage } = require("node:async_hooks");
const { randomBytes } = require("node:crypto");
const { context, propagation, trace } = require("@opentelemetry/api");

const PREFIX = "tokenledger.";
const RUN = "tokenledger.run";
const RUN_ID = "tokenledger.run_id";
const OUTCOME = "tokenledger.outcome";
const DIMENSIONS = ["agent", "task_type", "run_type", "ticket", "pr", "owner", "query_source", "billing"];

/** @typedef {Record<string, string>} Attributes */

/** @type {AsyncLocalStorage<Attributes>} */
const tasks = new AsyncLocalStorage();
/** What the `tokenledger run` above this process was told. */
const inherited = Object.fromEntries(new URLSearchParams(process.env.TOKENLEDGER_CONTEXT?.replaceAll(",", "&")));

/**
 * The innermost task's or run's context, and from baggage what that leaves unsaid.
 * @returns {Attributes}
 */
function attributes(active = context.active()) {
  const baggage = (propagation.getBaggage(active)?.getAllEntries() ?? [])
    .map(([key, { value }]) => [key === "enduser.id" ? `${PREFIX}owner` : key, value])
    .filter(([key]) => key.startsWith(PREFIX));
  return { ...Object.fromEntries(baggage), ...(tasks.getStore() ?? inherited) };
}

/**
 * Does `work` as a run below the current one. It has failed if `work` throws.
 * @template T
 * @param {Record<string, string | number | undefined>} names dimensions, such as `ticket` or
 *   `taskType`; any other name is a custom attribute
 * @param {() => T | Promise<T>} work
 * @returns {Promise<T>}
 */
async function task(names, work) {
  const own = attributes();
  delete own[OUTCOME];
  if (own[RUN_ID]) own[`${PREFIX}parent_run_id`] = own[RUN_ID];
  own[RUN_ID] = randomBytes(16).toString("hex");
  for (const [name, value] of Object.entries(names)) {
    const dimension = name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    const key = DIMENSIONS.includes(dimension) ? dimension : `attr.${name}`;
    if (String(value ?? "")) own[PREFIX + key] = String(value);
  }
  return tasks.run(own, async () => {
    const span = trace.getTracer("tokenledger").startSpan(RUN, { attributes: { [OUTCOME]: "failure" } });
    try {
      const result = await work();
      span.setAttribute(OUTCOME, "success");
      return result;
    } finally {
      span.end();
    }
  });
}

/** The environment that puts a `tokenledger run`, or a program with a recipe, below the current task. */
function childEnv() {
  const pairs = new URLSearchParams(attributes()).toString();
  return { ...process.env, TOKENLEDGER_CONTEXT: pairs.replaceAll("+", "%20").replaceAll("&", ",") };
}

module.exports = { RUN, attributes, childEnv, task };
