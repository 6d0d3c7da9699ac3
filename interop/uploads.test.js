// An approved upload ten times as large takes no more memory.

import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { after, before, test } from "node:test";

import { deploy } from "./support/deployment.js";
import { PlainAgent, PlainPerson, expect, send } from "./support/plain.js";
import { freePorts, stopPrograms } from "./support/programs.js";

const MB = 1_000_000;
/** For the allocator's noise. It is a tenth of what the larger upload adds. */
const SLACK = 8 * MB;
const USER = { username: "alice", password: "a long enough password" };
const BLOCK = randomBytes(MB);

const ROUTES = ["multipart", "opaque"].map(
  (kind) => `
[[api.route]]
match = "POST /${kind}"
body = "${kind}"
ask = { scope = "orders.write", reason = "Store a file" }
`,
);

let resource, server, person, token;

async function count(request, response) {
  let bytes = 0;
  for await (const chunk of request) {
    bytes += chunk.length;
  }
  response.end(String(bytes));
}

before(async () => {
  const ports = await freePorts();
  let upstream, issuer;
  [upstream, issuer, resource] = ports.map((port) => `http://127.0.0.1:${port}`);
  await once(createServer(count).unref().listen(ports[0], "127.0.0.1"), "listening");
  const setup = { issuer, resource, upstream, user: USER };
  const deployed = await deploy("docs/guides/budgets.md", {
    ...setup,
    edit: (api) => api.replace(/^upstream = .*\n/m, "$&hold = 1\n") + ROUTES.join(""),
    // Otherwise an upload could hide in what the allocator keeps of a password's hash.
    under: ["env", "TOKIO_WORKER_THREADS=2", "MIMALLOC_PURGE_DELAY=0"],
  });
  server = deployed.server;
  const agent = new PlainAgent(setup, await deployed.addAgent("Archivist"));
  token = expect(200, await agent.grant()).access_token;
  person = new PlainPerson(issuer, USER);
  await person.logIn();
});
after(stopPrograms);

/** The most that the server holds while `action` runs, without the program's code. */
async function peakMemory(action) {
  const folder = `/proc/${server.child.pid}`;
  const RESET_PEAK = "5";
  writeFileSync(`${folder}/clear_refs`, RESET_PEAK);
  await action();
  const status = readFileSync(`${folder}/status`, "utf8");
  const bytes = (name) => 1024 * Number(status.match(new RegExp(`${name}:\\s*(\\d+)`))[1]);
  return bytes("VmHWM") - bytes("RssFile");
}

async function upload(kind, megabytes) {
  const blocks = Array(megabytes).fill(BLOCK);
  const file = new Blob(blocks, { type: "application/octet-stream" });
  const form = new FormData();
  form.set("file", file, "archive.bin");
  const headers = { authorization: `Bearer ${token}` };
  const body = kind === "opaque" ? file : form;
  const post = () => send(`${resource}/${kind}`, { method: "POST", headers, body });

  const { interaction_uri: page } = expect(403, await post());
  const hash = blocks.reduce((sum, block) => sum.update(block), createHash("sha256"));
  assert.match((await person.open(page)).text, new RegExp(hash.digest("hex")));
  await person.decide(page, "approve");
  const answer = await post();
  expect(200, answer);
  assert.equal(Math.floor(Number(answer.text) / MB), megabytes);
}

for (const kind of ["multipart", "opaque"]) {
  test(`${kind}: 90 MB take no more memory than 9 MB`, async (t) => {
    const small = await peakMemory(() => upload(kind, 9));
    const large = await peakMemory(() => upload(kind, 90));
    t.diagnostic(`peaks of ${(small / MB).toFixed(1)} MB and ${(large / MB).toFixed(1)} MB`);
    assert.ok(large < small + SLACK, `${small} bytes became ${large}`);
  });
}
