import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const name = process.argv[2];
const result = streamText({
  model: name.startsWith("claude") ? anthropic(name) : openai(name),
  prompt: "Where is order 7?",
  tools: {
    find_order: tool({
      description: "Finds an order.",
      inputSchema: z.object({ id: z.string() }),
      execute: async () => "ok",
    }),
  },
  stopWhen: stepCountIs(5),
  maxRetries: 0,
});
console.log(JSON.stringify({ text: await result.text, tokens: (await result.usage).outputTokens }));
