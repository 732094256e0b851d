// OpenInference's instrumentation is the one that covers OpenAI's current SDK and its cached tokens.
"use strict";

const { trace } = require("@opentelemetry/api");

function isInstalled() {
  try {
    return Boolean(require.resolve("openai"));
  } catch {
    return false;
  }
}

/**
 * @param {any} sdk
 * @param {any} instrumentation of the same module format as `sdk`
 */
function instrument(sdk, { OpenAIInstrumentation }) {
  const traceConfig = { hideInputs: true, hideOutputs: true, hideEmbeddingVectors: true };
  const resources = [sdk.OpenAI.Chat.Completions.prototype, sdk.OpenAI.Responses.prototype];
  resources.forEach(readReplies);
  new OpenAIInstrumentation({ traceConfig }).manuallyInstrument(sdk);
  resources.forEach(cancelOnBreak);
}

/**
 * Adds what a reply says of its price, and the instrumentation leaves out. It runs within the
 * instrumentation, so that the call's span is the active one and has not ended.
 * @param {any} resource
 */
function readReplies(resource) {
  const create = resource.create;
  resource.create = function (/** @type {any[]} */ ...args) {
    const [span, reply] = [trace.getActiveSpan(), create.apply(this, args)];
    if (!span || !reply._thenUnwrap) return reply;
    const note = (/** @type {any} */ part) => span.setAttributes(pricing(part?.response ?? part));
    return reply._thenUnwrap((/** @type {any} */ result) => {
      if (!args[0]?.stream) {
        note(result);
        return result;
      }
      const parts = { [Symbol.asyncIterator]: result.iterator.bind(result) };
      result.iterator = async function* () {
        for await (const part of parts) {
          note(part);
          yield part;
        }
      };
      return result;
    });
  };
}

/** @param {any} reply a completion, a chunk of one, or a response */
function pricing(reply) {
  /** @type {any[]} */
  const output = Array.isArray(reply?.output) ? reply.output : [];
  // Opening a page, or looking within one, is not billed.
  const searches = output.filter((it) => it?.type === "web_search_call" && (it.action?.type ?? "search") === "search");
  return {
    ...(reply?.service_tier && { "tokenledger.service_tier": reply.service_tier }),
    ...(searches.length > 0 && { "tokenledger.usage.web_searches": searches.length }),
  };
}

/**
 * Leaving a loop over a stream cancels the request. The instrumentation reads a copy of the
 * stream, which would keep the request going, and being paid for, to its end.
 * @param {any} resource
 */
function cancelOnBreak(resource) {
  const create = resource.create;
  resource.create = function (/** @type {any[]} */ ...args) {
    const reply = create.apply(this, args);
    if (!args[0]?.stream || !reply._thenUnwrap) return reply;
    return reply._thenUnwrap((/** @type {any} */ stream) => {
      const chunks = { [Symbol.asyncIterator]: stream.iterator.bind(stream) };
      stream.iterator = async function* () {
        let isLeftEarly = true;
        try {
          yield* chunks;
          isLeftEarly = false;
        } finally {
          if (isLeftEarly) stream.controller.abort();
        }
      };
      return stream;
    });
  };
}

module.exports = { instrument, isInstalled };
