// OpenInference's instrumentation is the one that covers OpenAI's current SDK and its cached tokens.
"use strict";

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
  new OpenAIInstrumentation({ traceConfig }).manuallyInstrument(sdk);
  cancelOnBreak(sdk.OpenAI.Chat.Completions.prototype);
  cancelOnBreak(sdk.OpenAI.Responses.prototype);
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
