// node --import tokenledger-otel app.mjs
import { pathToFileURL } from "node:url";

import anthropic from "./anthropic.cjs";
import recipe from "./index.cjs";
import openai from "./openai.cjs";

// Each SDK has separate modules for `import` and for `require`.
if (recipe.isActive) {
  try {
    const modules = [];
    for (const file of anthropic.tracingFiles("mjs")) modules.push(await import(pathToFileURL(file).href));
    anthropic.extend(modules);
  } catch {
    // Another version of the SDK.
  }
}
if (recipe.isActive && openai.isInstalled()) {
  const instrumentation = await import("@arizeai/openinference-instrumentation-openai");
  openai.instrument(await import("openai"), instrumentation);
}

export const { childEnv, task } = recipe;
