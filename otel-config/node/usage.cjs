// What may leave the process. Spans are rebuilt from these names, so no setting of an
// instrumentation can let a prompt, a reply or an error's text out.
"use strict";

const { compactions } = require("./anthropic.cjs");
const { RUN } = require("./context.cjs");

const NAMES = new Set([
  "error.type",
  "gen_ai.agent.name",
  "gen_ai.conversation.id",
  "gen_ai.operation.name",
  "gen_ai.provider.name",
  "gen_ai.request.model",
  "gen_ai.response.id",
  "gen_ai.response.model",
  "http.response.status_code",
  "server.address",
  "server.port",
  "tokenledger.inference_geo",
  "tokenledger.outcome",
  "tokenledger.service_tier",
  "tokenledger.speed",
]);
const COUNTS = /^(gen_ai|anthropic|tokenledger)\.usage\./;

/** OpenInference's names, and those of the GenAI conventions. */
const RENAMED = new Map([
  ["llm.model_name", "gen_ai.response.model"],
  ["embedding.model_name", "gen_ai.response.model"],
  ["llm.provider", "gen_ai.provider.name"],
  ["llm.token_count.prompt", "gen_ai.usage.input_tokens"],
  ["llm.token_count.prompt_details.cache_read", "gen_ai.usage.cache_read.input_tokens"],
  ["llm.token_count.prompt_details.cache_write", "gen_ai.usage.cache_write.input_tokens"],
  ["llm.token_count.prompt_details.audio", "gen_ai.usage.audio.input_tokens"],
  ["llm.token_count.completion", "gen_ai.usage.output_tokens"],
  ["llm.token_count.completion_details.reasoning", "gen_ai.usage.reasoning.output_tokens"],
  ["llm.token_count.completion_details.audio", "gen_ai.usage.audio.output_tokens"],
]);
const OPERATIONS = new Map([
  ["LLM", "chat"],
  ["EMBEDDING", "embeddings"],
]);

/**
 * The part of a span that the ledger needs, as plain data, if it is a call or a task.
 * @param {import("@opentelemetry/sdk-trace-node").ReadableSpan} span
 * @param {Record<string, string>} [context]
 */
function usage(span, context) {
  const attributes = /** @type {import("@opentelemetry/api").Attributes} */ ({ ...context });
  const operation = OPERATIONS.get(String(span.attributes["openinference.span.kind"]));
  if (operation) {
    attributes["gen_ai.operation.name"] = operation;
    attributes["gen_ai.provider.name"] = span.attributes["llm.system"];
  }
  for (const [key, value] of Object.entries(span.attributes)) {
    const name = RENAMED.get(key) ?? key;
    if (NAMES.has(name) || (COUNTS.test(name) && typeof value === "number")) attributes[name] = value;
  }
  Object.assign(attributes, compactions(span.attributes));
  const name = span.name === RUN ? RUN : attributes["gen_ai.operation.name"];
  if (typeof name !== "string") return undefined;
  const { traceId, spanId } = span.spanContext();
  const { kind, startTime, endTime } = span;
  const [parentId, code] = [span.parentSpanContext?.spanId, span.status.code];
  return { name, kind, traceId, spanId, parentId, startTime, endTime, code, attributes };
}

/** @typedef {NonNullable<ReturnType<typeof usage>>} Usage */

module.exports = { usage };
