// From an `mcp.json` with the official servers to approved work, on the laptop and from a phone.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createECDH, randomBytes } from "node:crypto";
import { copyFileSync, existsSync, mkdirSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import ece from "http_ece";

import { newDevice } from "./support/authenticator.js";
import { DESKTOP, PHONE, Person, stopAll } from "./support/browser.js";
import { GIT_SERVER, codingJob, newRepository, unasked } from "./support/coding-job.js";
import { CLIENTS, beginHeld, linkIn, words } from "./support/mcp-clients.js";
import { Program, ROOT, SAYSO, freePorts, temporaryDirectory } from "./support/programs.js";
import { startReceiver, subscribeOnLoopback } from "./support/receivers.js";
import { startTunnel } from "./support/tunnel.js";

const PASSWORD = "a long enough password";
const home = realpathSync(temporaryDirectory());
const [project, bin, state] = ["project", "bin", ".sayso-up"].map((it) => join(home, it));
// Installed outside the checkout.
const sayso = join(bin, "sayso");
const env = { HOME: home, PATH: `${bin}:${process.env.PATH}`, DISPLAY: ":0", BROWSER: join(bin, "browser") };
const opened = () => (existsSync(join(bin, "opened")) ? readFileSync(join(bin, "opened"), "utf8") : "");
let port, up, ready, person;

async function start(...more) {
  up?.child.kill();
  await up?.ended;
  up = new Program(sayso, ["up", join(project, "mcp.json"), "--port", port, ...more], { env });
  await up.until(() => existsSync(join(state, "up.json")) && up.stdout.match(/✓/g)?.length === 4);
  ready = JSON.parse(readFileSync(join(state, "up.json"), "utf8"));
}

const NOTES = `
  import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
  import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
  const server = new McpServer({ name: "notes", version: "1" });
  server.registerResource("today", "notes://all/today", {}, ({ href }) => ({ contents: [{ uri: href, text: "Milk" }] }));
  await server.connect(new StdioServerTransport());
`;

before(async () => {
  [port] = await freePorts();
  newRepository(project);
  mkdirSync(bin);
  copyFileSync(SAYSO, sayso);
  // In place of a desktop, on which each notification is clicked.
  writeFileSync(join(bin, "browser"), `#!/bin/sh\necho "$1" >> ${bin}/opened\n`, { mode: 0o755 });
  writeFileSync(join(bin, "notify-send"), "#!/bin/sh\necho default\n", { mode: 0o755 });
  const official = (name) => join(ROOT, "node_modules/@modelcontextprotocol", name, "dist/index.js");
  mkdirSync(join(home, "memory"));
  const mcpServers = {
    files: { command: "node", args: [official("server-filesystem"), "."] },
    git: { command: GIT_SERVER },
    notes: { command: "node", args: ["--input-type=module", "-e", NOTES], cwd: ROOT },
    memory: { command: "node", args: [official("server-memory")], env: { MEMORY_FILE_PATH: "${HOME}/memory/all.jsonl" } },
  };
  writeFileSync(join(project, "mcp.json"), JSON.stringify({ mcpServers }));
  await start();

  person = await Person.at({ username: ready.username, password: PASSWORD }, DESKTOP);
  await person.page.goto(await up.until(() => opened().trim()));
  await person.page.getByLabel("New password").fill(PASSWORD);
  await person.page.getByLabel("The same again").fill(PASSWORD);
  await person.press("Set password");
});
after(stopAll);

test("the invitation is opened by way of a file, and is gone once it is used", async () => {
  assert.match(opened(), /^file:\S+invitation\.html\n$/);
  await up.until(() => !readFileSync(join(state, "up.json"), "utf8").includes("invitation"));
  assert.match(await person.page.getByRole("main").innerText(), /Nothing needs your say-so/);
});

for (const { name, connect } of CLIENTS) {
  test(`${name} reaches an approved write, which is shown as a diff`, async (t) => {
    const client = await connect(ready.mcp, person);
    t.after(() => client.close());
    const path = join(project, `${name}.txt`);
    writeFileSync(path, "milk\n");
    assert.equal(await unasked(client, "files__read_text_file", { path }), "milk\n");
    const { result } = await beginHeld(client, person, "files__write_file", { path, content: "tea\n" });
    assert.match(await person.page.locator(".diff").innerText(), /−\s*milk\s*\+\s*tea/);
    await up.until(() => opened().includes(person.page.url()));
    await person.press("Approve");
    words(await result);
    assert.equal(readFileSync(path, "utf8"), "tea\n");
  });
}

async function bridged(t) {
  const args = ["run", "--", sayso, "stdio", ready.mcp, "--no-browser"];
  const transport = new StdioClientTransport({ command: sayso, args, env, cwd: project, stderr: "pipe" });
  transport.stderr.on("data", async (text) => {
    if (String(text).startsWith("Log in")) {
      await person.open(linkIn(String(text).split(" at ")[1]));
      await person.press("Approve");
    }
  });
  const client = new Client({ name: "interop", version: "1" });
  await client.connect(transport);
  t.after(() => client.close());
  const call = (name, args, onProgress) =>
    client.callTool({ name, arguments: args }, undefined, { onprogress: (it) => onProgress(it.message) });
  return { call, client };
}

test("through the bridge, a job across three servers takes one prompt", async (t) => {
  const client = await bridged(t);
  const lines = (calls, where) => calls.map((call) => ({ call, times: 5, where }));
  const calls = [
    ...lines(["files__write_file", "files__edit_file"], { path: { prefix: project } }),
    ...lines(["git__git_add", "git__git_commit"], { repo_path: { one_of: [project] } }),
    { call: "memory__create_entities" },
  ];
  const { result } = await beginHeld(client, person, "sayso_plan", { calls });
  assert.match(await new Program(sayso, ["status"], { env }).output(), /Waiting for you\n.* asks: May make up to 21 calls/);
  await person.press("Approve");
  words(await result);
  for (const [tool, args] of codingJob(project)) {
    await unasked(client, `${tool.startsWith("git_") ? "git" : "files"}__${tool}`, args);
  }
  const entities = [{ name: "Parts", entityType: "job", observations: ["Done"] }];
  await unasked(client, "memory__create_entities", { entities });
  assert.match(readFileSync(join(home, "memory/all.jsonl"), "utf8"), /Parts/);
  assert.equal(execFileSync("git", ["-C", project, "rev-list", "--count", "HEAD"], { encoding: "utf8" }), "5\n");
  assert.equal((await new Program(sayso, ["status", "--json"], { env }).json()).plans.length, 1);
});

test("a server's resources are listed, and reading one asks", async (t) => {
  const { client } = await bridged(t);
  const [{ uri }] = (await client.listResources()).resources;
  const before = opened();
  const read = client.readResource({ uri });
  await person.open(await up.until(() => opened().slice(before.length).trim()));
  await person.press("Approve");
  assert.equal((await read).contents[0].uri, uri);
});

test("a server's hints hold only once they are accepted on the page", async (t) => {
  // With no shipped rules, as any other server.
  const config = join(state, "sayso.toml");
  const usual = readFileSync(config, "utf8");
  writeFileSync(config, usual.replace('rules = "memory"', ""));
  t.after(() => writeFileSync(config, usual));
  await start();
  const client = await bridged(t);
  const { result } = await beginHeld(client, person, "memory__read_graph", {});
  await person.press("Deny");
  words(await result, true);
  await person.open(ready.issuer);
  await person.loading(() => person.page.getByRole("link", { name: "Review the tools" }).click());
  await person.press("Save these choices");
  assert.match(await person.outcome(), /Every tool is reviewed/);
  assert.match(await unasked(client, "memory__search_nodes", { query: "Parts" }), /Parts/);
});

test("bridges share one login, and outlast a restart", async (t) => {
  const clients = await Promise.all([bridged(t), bridged(t)]);
  await start();
  for (const client of clients) {
    assert.match(await unasked(client, "memory__read_graph", {}), /Parts/);
  }
});

test("a phone pairs through a tunnel that serves only pages, is told, and approves", async (t) => {
  const [url, receiver] = await Promise.all([startTunnel(port + 2), startReceiver()]);
  const config = join(state, "sayso.toml");
  writeFileSync(config, `${readFileSync(config, "utf8")}\n[server.notify.push]\nservices = ["${receiver.url}"]\n`);
  await start("--public-url", url);
  const link = await up.until(() => up.stdout.match(/▀[^]*(https:\S+token=\S+)/)?.[1]);

  const phone = await Person.at({}, { ...PHONE, permissions: ["notifications"] });
  const [key, auth] = [createECDH("prime256v1"), randomBytes(16)];
  const keys = { p256dh: key.generateKeys("base64url"), auth: auth.toString("base64url") };
  await phone.page.addInitScript(subscribeOnLoopback, { url: receiver.url, keys });
  await newDevice(phone);
  await phone.page.goto(link);
  assert.equal(await phone.page.getByLabel("New password").count(), 0);
  await phone.press("Add a passkey");
  await phone.button("Turn on notifications").click();
  await phone.page.getByText("Notifications are on here").waitFor();
  await up.until(() => up.stdout.includes("Your phone is paired"));

  const client = await bridged(t);
  const result = client.call("files__create_directory", { path: join(project, "from-phone") }, () => {});
  const { body } = await up.until(() => receiver.received[0]);
  const told = JSON.parse(ece.decrypt(body, { version: "aes128gcm", privateKey: key, authSecret: auth }));
  assert.ok(told.url.startsWith(url), told.url);
  await phone.page.goto(told.url);
  await phone.press("Approve");
  words(await result);
  assert.ok(existsSync(join(project, "from-phone")));

  for (const path of ["/token", "/register", "/authorize", "/jwks", "/mcp", "/.well-known/sayso/live", "/.well-known/oauth-authorization-server"]) {
    assert.equal((await fetch(`http://127.0.0.1:${port + 2}${path}`)).status, 404, path);
  }
  await person.page.goto(ready.issuer);
  assert.equal(await person.page.getByLabel("User name").count(), 0);
  await phone.press("Log out");
  assert.equal(await phone.page.getByLabel("Password").count(), 0);
});
