// node --import tokenledger-otel app.mjs
import recipe from "./index.cjs";
import openai from "./openai.cjs";

// OpenAI's SDK has separate classes for `import` and for `require`.
if (recipe.isActive && openai.isInstalled()) {
  const instrumentation = await import("@arizeai/openinference-instrumentation-openai");
  openai.instrument(await import("openai"), instrumentation);
}

export const { childEnv, task } = recipe;
