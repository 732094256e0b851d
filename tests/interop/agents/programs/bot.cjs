const calls = require("./calls.cjs");

// It leaves no time to send anything.
calls(require("@anthropic-ai/sdk"), require("openai"), process.argv[2]).then(() => process.exit(3));
