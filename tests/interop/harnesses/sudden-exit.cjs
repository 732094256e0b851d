// Gives the plugin an event that is larger than a pipe holds, and exits at once.
const { readFileSync } = require("node:fs");

const [typescript, plugin] = process.argv.slice(2);
const options = { compilerOptions: { module: "commonjs", target: "es2022" } };
const { outputText } = require(typescript).transpileModule(readFileSync(plugin, "utf8"), options);
const exported = {};
new Function("exports", "require", outputText)(exported, require);

const state = {
  status: "completed",
  input: { filePath: "CANARY.txt" },
  output: "1: CANARY_TEXT\n".repeat(200000),
  time: { end: Date.now() },
};
const part = { type: "tool", sessionID: "sudden", callID: "last", tool: "read", state };
exported.Tokenledger({ directory: process.cwd() }).then((hooks) => {
  hooks.event({ event: { type: "message.part.updated", properties: { part } } });
  process.exit();
});
