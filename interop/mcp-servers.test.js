// A server made with the official SDK, over each transport. The server asks the client for
// more in the middle of a call, and the person sees the answer before the server does.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { Person, stopAll } from "./support/browser.js";
import { deploy } from "./support/deployment.js";
import { CLIENTS, beginHeld, words } from "./support/mcp-clients.js";
import { Program, freePorts } from "./support/programs.js";

const USER = { username: "alice", password: "a long enough password" };
const SERVER = join(import.meta.dirname, "support/mcp-server.js");

let issuer, resource, person;

before(async () => {
  const ports = await freePorts();
  const [upstream, ...own] = ports.map((port) => `http://127.0.0.1:${port}`);
  [issuer, resource] = own;
  await new Program(process.execPath, [SERVER, ports[0]]).serving(upstream);
  const api = (name, server) =>
    `\n[[api]]\nresource = "${resource}/${name}"\nname = "${name}"\nmcp = true\n${server}\n`;
  const edit = () =>
    api("stdio", `command = ${JSON.stringify([process.execPath, SERVER])}`) +
    api("stateless", `upstream = "${upstream}"`) +
    api("sessions", `upstream = "${upstream}/sessions"`);
  await deploy("docs/guides/mcp.md", { issuer, resource, user: USER, edit });
  person = await Person.at(USER);
});
after(stopAll);

for (const { name, newest, connect } of CLIENTS) {
  // Before 2026-07-28, a server needs a session to ask anything.
  const ways = ["stdio", "sessions", ...(newest === "2026-07-28" ? ["stateless"] : [])];
  for (const way of ways) {
    test(`${name}, ${way}`, async (t) => {
      const client = await connect(`${resource}/${way}`, person);
      t.after(client.close);
      assert.equal(client.version, way === "sessions" ? "2025-11-25" : newest);
      const { result } = await beginHeld(client, person, "launch", {});
      await person.press("Approve");
      const waiting = person.page.getByRole("link", { name: /Use the tool/ });
      await person.open(issuer);
      await waiting.click();
      assert.match(await person.page.innerText("main"), /client_input\.\w+\.agreed\s+true/);
      await person.press("Approve");
      assert.equal(words(await result), "Launched");
    });
  }
}
