// The official filesystem server, unmodified behind the manual's example, with each official client.

import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";

import { Person, stopAll } from "./support/browser.js";
import { deploy } from "./support/deployment.js";
import { CLIENTS, beginHeld, linkIn, words } from "./support/mcp-clients.js";
import { Program, ROOT, SAYSO, freePorts, temporaryDirectory } from "./support/programs.js";

const USER = { username: "alice", password: "a long enough password" };
const SERVER = join(ROOT, "node_modules/.bin/mcp-server-filesystem");
const files = temporaryDirectory();

/** A package that `npx` can install with no registry. It starts the server. */
const launcher = temporaryDirectory();
const COMMANDS = {
  own: [SERVER, "."],
  npx: ["npx", "--yes", "--offline", launcher, "shared"],
  everything: ["sh", "-c", 'exec "$0" /', SERVER],
};

let resource, person, directory, server;

before(async () => {
  const [issuer, gateway] = (await freePorts()).map((port) => `http://127.0.0.1:${port}`);
  resource = gateway;
  const edit = (example) => {
    const api = example.replace(/^command = .*/m, `command = ${JSON.stringify([SERVER, files])}`);
    const brief = api.replace('/mcp"', '/brief"').replace("mcp = true", "mcp = true\nhold = 1");
    const others = Object.entries(COMMANDS).map(([path, command]) =>
      api
        .replace('/mcp"', `/${path}"`)
        .replace(/^command = .*/m, `command = ${JSON.stringify(command)}`),
    );
    return api + brief + others.join("");
  };
  const manifest = { name: "launcher", version: "1.0.0", bin: "start.mjs" };
  writeFileSync(join(launcher, "package.json"), JSON.stringify(manifest));
  const start = `#!/usr/bin/env node\nawait import(${JSON.stringify(SERVER)});\n`;
  writeFileSync(join(launcher, "start.mjs"), start, { mode: 0o755 });
  ({ directory, server } = await deploy("docs/guides/mcp.md", { issuer, resource, user: USER, edit }));
  mkdirSync(join(directory, "shared"));
  writeFileSync(join(directory, "shared/menu.txt"), "Salad");
  server.child.kill("SIGHUP");
  await server.until(() => server.stderr.includes("reloaded"));
  person = await Person.at(USER);
  writeFileSync(join(files, "menu.txt"), "Soup");
});
after(stopAll);

for (const { name, connect } of CLIENTS) {
  describe(name, () => {
    const file = (base) => join(files, `${name} ${base}`);
    let client;

    before(async () => (client = await connect(`${resource}/mcp`, person)));
    after(() => client?.close());

    test("reading passes, and the hidden tool is not listed", async () => {
      assert.equal(client.version, "2025-11-25");
      assert.ok(client.tools.includes("write_file") && !client.tools.includes("move_file"));
      const read = await client.call("read_text_file", { path: join(files, "menu.txt") });
      assert.equal(words(read), "Soup");
    });

    test("`write_file` waits, and the file appears only after approval", async () => {
      const path = file("approved");
      const { result } = await beginHeld(client, person, "write_file", { path, content: "Milk" });
      assert.equal(await person.heading(), `Write the file “${path}”`);
      assert.equal(existsSync(path), false);
      await person.press("Approve");
      words(await result);
      assert.equal(readFileSync(path, "utf8"), "Milk");
    });

    test("after a denial it does not appear", async () => {
      const path = file("denied");
      const { result } = await beginHeld(client, person, "write_file", { path, content: "Milk" });
      await person.press("Deny");
      assert.match(words(await result, true), /Do not try it again/);
      assert.equal(existsSync(path), false);
    });

    test("a call that outlasts the hold gives the link, and its retry runs once", async (t) => {
      const brief = await connect(`${resource}/brief`, person);
      t.after(brief.close);
      const path = file("late");
      const write = (content) => brief.call("write_file", { path, content });
      const link = async (content) => linkIn(words(await write(content), true));
      const first = await link("Milk");
      assert.equal(await link("Milk"), first);
      await person.open(first);
      await person.press("Approve");
      assert.notEqual(await link("Wine"), first);
      assert.equal(existsSync(path), false);

      words(await write("Milk"));
      assert.equal(readFileSync(path, "utf8"), "Milk");
      rmSync(path);
      assert.notEqual(await link("Milk"), first);
      assert.equal(existsSync(path), false);
    });
  });
}

test("`sayso import mcp` writes a rule that asks for each of its tools", async () => {
  const options = ["--config", join(directory, "sayso.toml"), "--resource", `${resource}/more`];
  const args = ["import", "mcp", ...options, "--", SERVER, files];
  const printed = await new Program(SAYSO, args).output();
  assert.match(printed, /only reads.*\n\[\[api.tool]]\nmatch = "read_text_file"\nask = /);
  assert.match(printed, /args.path, args.content\n\[\[api.tool]]\nmatch = "write_file"\nask = /);
  assert.doesNotMatch(printed, /^safe/m);
});

describe("confined", () => {
  const [{ connect }] = CLIENTS;

  test('given ".", it serves an empty folder of the person\'s own', async (t) => {
    const client = await connect(`${resource}/own`, person);
    t.after(client.close);
    assert.equal(words(await client.call("list_directory", { path: "." })), "");
    for (const path of ["master.key", join(directory, "master.key"), "../../../master.key"]) {
      words(await client.call("read_text_file", { path }), true);
    }
  });

  test("it runs from the cache of `npx`, on a folder beside the configuration", async (t) => {
    const client = await connect(`${resource}/npx`, person);
    t.after(client.close);
    const path = join(directory, "shared/menu.txt");
    assert.equal(words(await client.call("read_text_file", { path })), "Salad");
  });

  // Here the server's own check of paths lets everything through, so only the kernel refuses.
  test("it cannot read Sayso's files", { skip: process.platform !== "linux" }, async (t) => {
    const client = await connect(`${resource}/everything`, person);
    t.after(client.close);
    const read = (path) => client.call("read_text_file", { path });
    assert.equal(words(await read(join(files, "menu.txt"))), "Soup");
    const own = ["master.key", "sayso.toml", "sayso.db"].map((name) => join(directory, name));
    for (const path of [...own, `/proc/${server.child.pid}/environ`]) {
      assert.match(words(await read(path), true), /EACCES/);
    }
  });

  test("given the configuration's folder, it is never started", async () => {
    const options = ["--config", join(directory, "sayso.toml"), "--resource", `${resource}/more`];
    const args = ["import", "mcp", ...options, "--", SERVER, directory];
    await assert.rejects(new Program(SAYSO, args).output(), /which is Sayso's own/);
  });
});
