// Runs a JavaScript recipe with a scripted model, which reads and prints what `run.py` does.

import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";

import { MockLanguageModelV3 } from "ai/test";

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const usage = { inputTokens: {}, outputTokens: {} };

async function doGenerate({ prompt }) {
  console.log(JSON.stringify(prompt.at(-1).content[0].output ?? null));
  const { value, done } = await lines.next();
  if (done) {
    return { content: [{ type: "text", text: "Done" }], finishReason: { unified: "stop" }, usage };
  }
  const input = JSON.stringify({ item: JSON.parse(value) });
  const call = { type: "tool-call", toolCallId: randomUUID(), toolName: "order", input };
  return { content: [call], finishReason: { unified: "tool-calls" }, usage };
}

const [, , , recipe, given] = process.argv;
Object.assign(globalThis, JSON.parse(given), { model: new MockLanguageModelV3({ doGenerate }) });
// A module in a `data:` URL cannot import a package by its name.
const source = recipe.replace(/from "(.*)"/g, (_, name) => `from "${import.meta.resolve(name)}"`);
await import(`data:text/javascript,${encodeURIComponent(source)}`);
