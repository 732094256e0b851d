// Each way of calling the two SDKs. Nothing here knows of tokenledger.
const messages = [{ role: "user", content: "CANARY_PROMPT" }];

module.exports = async function calls(Anthropic, OpenAI, apiKey) {
  const anthropic = new Anthropic({ apiKey });
  const ask = { model: "claude-haiku-4-5", max_tokens: 9, system: "CANARY_SYSTEM", messages };
  console.log((await anthropic.messages.create(ask).withResponse()).data.content);
  for await (const event of await anthropic.messages.create({ ...ask, stream: true })) console.log(event.type);
  console.log(await anthropic.messages.stream(ask).finalText());

  const openai = new OpenAI({ apiKey });
  const chat = { model: "gpt-5.4", messages: Array(200).fill(messages[0]) };
  console.log((await openai.chat.completions.create(chat).withResponse()).data.choices);
  const counted = { ...chat, stream: true, stream_options: { include_usage: true } };
  for await (const chunk of await openai.chat.completions.create(counted)) console.log(chunk.choices);
  console.log(await openai.chat.completions.stream(counted).finalContent());
  for await (const chunk of await openai.chat.completions.create({ ...chat, stream: true, user: "endless" })) {
    console.log(chunk.choices);
    break;
  }
  const input = { model: "gpt-5.4", input: "CANARY_PROMPT" };
  for await (const event of await openai.responses.create({ ...input, stream: true })) console.log(event.type);
  const embed = { model: "text-embedding-3-small", input: "CANARY_PROMPT", encoding_format: "float" };
  console.log((await openai.embeddings.create(embed)).data);
  await openai.chat.completions.create({ ...chat, model: "refused" }).catch((error) => console.log(error.message));
  console.log((await openai.responses.create(input)).output_text);
};
