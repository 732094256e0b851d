// Calls whose responses have all that changes a price, plain and streamed.
module.exports = async function calls(Anthropic, OpenAI, apiKey) {
  const messages = [{ role: "user", content: "CANARY_PROMPT" }];
  const ask = { model: "claude-opus-5", max_tokens: 9, messages };
  const anthropic = new Anthropic({ apiKey });
  await anthropic.beta.messages.create(ask);
  for await (const event of await anthropic.beta.messages.create({ ...ask, stream: true })) void event;
  await anthropic.beta.messages.stream(ask).finalText();

  const openai = new OpenAI({ apiKey });
  const [chat, input] = [{ model: "gpt-5.4", messages }, { model: "gpt-5.4", input: "CANARY_PROMPT" }];
  await openai.chat.completions.create(chat);
  await openai.chat.completions.stream({ ...chat, stream_options: { include_usage: true } }).finalContent();
  await openai.responses.create(input).withResponse();
  for await (const event of await openai.responses.create({ ...input, stream: true })) void event;
};

if (require.main === module) module.exports(require("@anthropic-ai/sdk"), require("openai"), process.argv[2]);
