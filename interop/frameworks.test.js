// Each recipe of the manual's page on frameworks, word for word, with a scripted model.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { setTimeout as pause } from "node:timers/promises";

import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, createMcpHandler, fromJsonSchema } from "@modelcontextprotocol/server";

import { deploy } from "./support/deployment.js";
import { PYTHON } from "./support/mcp-clients.js";
import { PlainPerson } from "./support/plain.js";
import { Program, ROOT, freePorts, stopPrograms, temporaryDirectory } from "./support/programs.js";

const USER = { username: "alice", password: "a long enough password" };
const PAGE = readFileSync(join(ROOT, "docs/guides/frameworks.md"), "utf8");
const RECIPE = /```(?:python|js)\n(.*?)```/gs;

/** When a person approves, if the client is to get the whole hold. */
const SLOWLY_MS = 5500;

const RECIPES = [
  { heading: "OpenAI Agents SDK", model: "openai" },
  { heading: "How long a call waits", model: "openai", isPatient: true },
  { heading: "LangChain", model: "langchain", isPatient: true },
  { heading: "langchain-mcp-adapters", model: "langchain", path: join(PYTHON, "../../mcp1") },
  { heading: "Pydantic AI", model: "pydantic", isPatient: true },
  { heading: "Vercel AI SDK", model: "vercel", isPatient: true },
];

const OFFLINE = {
  OPENAI_AGENTS_DISABLE_TRACING: "1",
  LANGSMITH_TRACING: "false",
  LANGCHAIN_TRACING_V2: "false",
  OTEL_SDK_DISABLED: "true",
  FASTMCP_CHECK_FOR_UPDATES: "off",
};

const ordered = [];
const agents = new Map();
let issuer, url, person, shop, server;

function createShop() {
  const mcp = new McpServer({ name: "shop", version: "1" });
  const inputSchema = fromJsonSchema({ type: "object", properties: { item: { type: "string" } } });
  mcp.registerTool("order", { inputSchema }, ({ item }) => {
    ordered.push(item);
    return { content: [{ type: "text", text: `Ordered ${item}` }] };
  });
  return mcp;
}

function recipeBelow(heading) {
  const [[, code]] = PAGE.split(`# ${heading}\n`)[1].matchAll(RECIPE);
  return code;
}

/** Runs a recipe up to its first question to the model. `order` gives what the model sees next. */
async function start({ heading, model, path = "" }, { client_id, client_secret: secret }) {
  const isPython = model !== "vercel";
  const [file, script] = isPython ? [PYTHON, "run.py"] : [process.execPath, "run.js"];
  const code = (isPython ? recipeBelow("Logging in") : "") + recipeBelow(heading);
  const given = { issuer, url, client_id, clientId: client_id, secret, prompt: "Go shopping" };
  const args = [join(import.meta.dirname, "frameworks", script), model, code, JSON.stringify(given)];
  const env = { ...OFFLINE, BROWSER: "true", HOME: temporaryDirectory(), PYTHONPATH: path };
  const program = new Program(file, args, { env, keepInput: true });
  if (isPython) {
    const [, login] = await program.until(() => program.stderr.match(/Log in at (\S+)\n/));
    const consent = new URL((await person.open(login)).headers.get("location"), login);
    await fetch(await person.decide(consent, "approve"));
  }
  let turns = 0;
  const seen = (turn) => program.until(() => program.stdout.split("\n").slice(0, -1)[turn]);
  await seen(0);
  return {
    order(item) {
      program.child.stdin.write(`${JSON.stringify(item)}\n`);
      return seen(++turns);
    },
    finish() {
      program.child.stdin.end();
      return program.output();
    },
  };
}

/** The page of the request for `item`, as the person finds it on their home page. */
async function pageOf(item) {
  const link = async () =>
    (await person.open(issuer)).text
      .split("<a ")
      .find((it) => it.split("</a>")[0].includes(item))
      ?.match(/\/approvals\/[\w-]+/);
  return issuer + (await server.until(link));
}

before(async () => {
  const ports = await freePorts();
  const [upstream, ...own] = ports.map((port) => `http://127.0.0.1:${port}`);
  [issuer, url] = [own[0], `${own[1]}/mcp`];
  shop = createServer(toNodeHandler(createMcpHandler(createShop)));
  await once(shop.listen(ports[0], "127.0.0.1"), "listening");
  const edit = () => `
[[api]]
resource = "${url}"
name = "Shop"
mcp = true
upstream = "${upstream}"

[[api.tool]]
match = "order"
ask = { scope = "mcp.call", reason = "Order {args.item}" }
`;
  const deployed = await deploy("docs/guides/mcp.md", { issuer, resource: own[1], user: USER, edit });
  ({ server } = deployed);
  person = new PlainPerson(issuer, USER);
  await person.logIn();
  // One at a time, since they time out if they must share the processor while they load.
  for (const recipe of RECIPES) {
    const callback = ["--redirect-uri", "http://127.0.0.1/callback"];
    agents.set(recipe, await start(recipe, await deployed.addAgent(recipe.heading, ...callback)));
  }
});

after(async () => {
  await stopPrograms();
  shop.close().closeAllConnections();
});

test("every recipe on the page is run", () => {
  const run = ["Logging in", ...RECIPES.map((it) => it.heading)].map(recipeBelow);
  assert.deepEqual(new Set(run), new Set([...PAGE.matchAll(RECIPE)].map(([, code]) => code)));
});

function check(recipe) {
  const number = RECIPES.indexOf(recipe);
  describe(recipe.heading, { concurrency: false }, () => {
    const order = (item) => agents.get(recipe).order(item);
    const times = (item) => ordered.filter((it) => it === item).length;

    test("a call that is approved in time gives the model its result", async () => {
      const item = `milk-${number}`;
      const seen = order(item);
      const page = await pageOf(item);
      await pause(recipe.isPatient ? SLOWLY_MS : 0);
      assert.equal(times(item), 0);
      await person.decide(page, "approve");
      assert.match(await seen, new RegExp(`Ordered ${item}`));
      assert.equal(times(item), 1);
    });

    test("otherwise the model gets the link, and its call runs once after approval", async () => {
      const item = `tea-${number}`;
      const seen = [await order(item), await order(item)];
      const page = await pageOf(item);
      seen.forEach((text) => assert.ok(text.includes(page), text));
      await person.decide(page, "approve");
      assert.equal(times(item), 0);
      assert.match(await order(item), new RegExp(`Ordered ${item}`));
      assert.equal(times(item), 1);
    });

    test("a denial reaches the model, and the run ends well", async () => {
      const item = `wine-${number}`;
      const seen = order(item);
      await person.decide(await pageOf(item), "deny");
      assert.match(await seen, /Do not try it again/);
      await agents.get(recipe).finish();
      assert.equal(times(item), 0);
    });
  });
}

// These leave 3 seconds to approve, so nothing else runs beside them.
describe("held briefly", () => RECIPES.filter((it) => !it.isPatient).forEach(check));

describe("held in full", { concurrency: true }, () =>
  RECIPES.filter((it) => it.isPatient).forEach(check),
);
