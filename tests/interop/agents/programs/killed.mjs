// Makes a call, and is killed at once.
import Anthropic from "@anthropic-ai/sdk";

const messages = [{ role: "user", content: "CANARY_PROMPT" }];
await new Anthropic({ apiKey: process.argv[2] }).messages.create({ model: "claude-haiku-4-5", max_tokens: 9, messages });
process.kill(process.pid, "SIGKILL");
