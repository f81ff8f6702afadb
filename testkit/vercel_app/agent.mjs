// An ordinary agent on the Vercel AI SDK. It knows nothing of noworse.
import { anthropic } from "@ai-sdk/anthropic";
import { createOpenAI, openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const { CLIENT = "responses", STREAM, LEDGER, GATEWAY } = process.env;
const models = {
  responses: openai,
  chat: openai.chat,
  anthropic,
  gateway: createOpenAI({ baseURL: GATEWAY }),
};

const tools = {
  get_total: tool({
    description: "The total that was paid at a shop.",
    inputSchema: z.object({ shop_id: z.string() }),
    async execute({ shop_id }) {
      if (LEDGER) await fetch(LEDGER, { method: "POST", body: shop_id });
      return Number(shop_id) + 0.5;
    },
  }),
};

export async function extract({ note }) {
  const result = await (STREAM ? streamText : generateText)({
    model: models[CLIENT]("old"),
    system: "Extract the expense.",
    prompt: note,
    tools,
    stopWhen: stepCountIs(3),
    maxRetries: 0,
  });
  return JSON.parse(await result.text);
}
