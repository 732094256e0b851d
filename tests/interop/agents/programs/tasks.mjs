// Concurrent tasks, each for its own customer, under baggage that names the owner.
import { spawnSync } from "node:child_process";

import Anthropic from "@anthropic-ai/sdk";
import { context, propagation } from "@opentelemetry/api";
import OpenAI from "openai";
import { childEnv, task } from "tokenledger-otel";

import calls from "./calls.cjs";

const entries = { "enduser.id": "from-baggage", "tokenledger.agent": "outranked", cookie: "CANARY" };
const baggage = propagation.createBaggage(
  Object.fromEntries(Object.entries(entries).map(([key, value]) => [key, { value }])),
);
const serve = (customer) =>
  task({ taskType: "answer", customer }, () => calls(Anthropic, OpenAI, `key/node-tasks/${customer}`));

await context.with(propagation.setBaggage(context.active(), baggage), async () => {
  await Promise.all(["acme", "globex"].map(serve));
  const failing = task({ taskType: "escalate", customer: "a+b, c=d & é" }, () => {
    const bot = [process.execPath, "--require", "tokenledger-otel", "bot.cjs"];
    const key = `key/node-tasks/${encodeURIComponent("a+b, c=d & é")}`;
    spawnSync("tokenledger", ["run", ...bot, key], { env: childEnv() });
    throw new Error("CANARY_ERROR");
  });
  await failing.catch(() => {});
});
