// node --require tokenledger-otel app.cjs
"use strict";

const anthropic = require("./anthropic.cjs");
const { attributes, childEnv, task } = require("./context.cjs");
const openai = require("./openai.cjs");
const { destination, queue } = require("./send.cjs");
const { usage } = require("./usage.cjs");

const isActive = destination() !== undefined;

if (isActive) {
  const { AlwaysOnSampler, NodeTracerProvider } = require("@opentelemetry/sdk-trace-node");
  /** @type {WeakMap<object, Record<string, string>>} */
  const contexts = new WeakMap();
  const send = queue();
  const provider = new NodeTracerProvider({
    sampler: new AlwaysOnSampler(),
    // A long conversation has an attribute for each message, which would crowd out the counts.
    spanLimits: { attributeCountLimit: Infinity },
    spanProcessors: [
      {
        onStart: (span, parent) => void contexts.set(span, attributes(parent)),
        onEnd: (span) => {
          const kept = usage(span, contexts.get(span));
          if (kept) send(kept);
        },
        forceFlush: async () => {},
        shutdown: async () => {},
      },
    ],
  });
  // Anthropic's SDK traces itself once there is a provider. With a propagator, it would also
  // send your baggage to the API.
  provider.register({ propagator: null });

  try {
    anthropic.extend(anthropic.tracingFiles("js").map((file) => require(file)));
  } catch {
    // Another version of the SDK.
  }
  if (openai.isInstalled()) {
    openai.instrument(require("openai"), require("@arizeai/openinference-instrumentation-openai"));
  }
}

module.exports = { childEnv, isActive, task };
