// The shop's conversations through Vercel's AI SDK, version 6 or 7. export.py runs this.
import { createOpenAI } from "@ai-sdk/openai";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import * as ai from "ai";
import { z } from "zod";

const { modelUrl, tracesUrl, conversations, functions } = JSON.parse(process.env.SHOP);

const exporter = new OTLPTraceExporter({ url: tracesUrl });
const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(exporter)] });
provider.register();
if (ai.registerTelemetry) {
  const { OpenTelemetry } = await import("@ai-sdk/otel");
  ai.registerTelemetry(new OpenTelemetry());
}

const model = createOpenAI({ baseURL: modelUrl, apiKey: "fake" }).chat("gpt-4o");
const tools = {};
for (const { name, description, parameters } of functions) {
  const inputSchema = z.object({ [parameters.required[0]]: z.string() });
  tools[name] = ai.tool({ description, inputSchema, execute: async () => "done" });
}

for (const [sessionId, texts] of Object.entries(conversations)) {
  const messages = [];
  for (const content of texts) {
    messages.push({ role: "user", content });
    const result = await ai.generateText({
      model,
      tools,
      messages,
      system: "Be brief.",
      stopWhen: ai.stepCountIs(3),
      experimental_telemetry: { isEnabled: true, functionId: "shop", metadata: { sessionId } },
    });
    messages.push(...(result.responseMessages ?? result.response.messages));
  }
}
await provider.shutdown();
