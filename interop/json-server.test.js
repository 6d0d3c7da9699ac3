// An API that we did not write, unmodified behind the gateway, called by the agent library.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { agent } from "./support/agent.js";
import { Person, stopAll } from "./support/browser.js";
import { deploy } from "./support/deployment.js";
import { Program, ROOT, freePorts, temporaryDirectory } from "./support/programs.js";

const USER = { username: "alice", password: "a long enough password" };

let upstream, send, person;

async function startJsonServer(port) {
  const database = join(temporaryDirectory(), "db.json");
  writeFileSync(database, JSON.stringify({ notes: [] }));
  const args = [database, "--host", "127.0.0.1", "--port", port];
  await new Program(join(ROOT, "node_modules/.bin/json-server"), args).serving(upstream);
}

before(async () => {
  const ports = await freePorts();
  const [api, issuer, resource] = ports.map((port) => `http://127.0.0.1:${port}`);
  upstream = api;
  await startJsonServer(ports[0]);
  const { addAgent } = await deploy("README.md", { issuer, resource, upstream, user: USER });
  send = agent({ issuer, resource }, await addAgent("Tidier"));
  person = await Person.at(USER);
});
after(stopAll);

/** Goes straight to json-server, as the API's owner would. */
function direct(method, path, body) {
  const headers = { "content-type": "application/json" };
  return fetch(upstream + path, { method, headers, body: JSON.stringify(body) });
}

async function addNote(title) {
  const { id } = await (await direct("POST", "/notes", { title })).json();
  return `/notes/${id}`;
}

async function exists(note) {
  return (await direct("GET", note)).ok;
}

test("the agent reads without asking anyone", async () => {
  await addNote("Groceries");
  await addNote("Ideas");
  const found = await send("GET", "/notes?title=Groceries").json();
  assert.deepEqual(found.map((note) => note.title), ["Groceries"]);
});

test("a DELETE waits on a page that names the record, and happens only after approval", async () => {
  const note = await addNote("Old packing list");
  const deleting = send("DELETE", note);
  await person.open(await deleting.approvalUrl());
  assert.equal(await person.heading(), "Delete the note “Old packing list”");
  assert.equal(await exists(note), true);

  await person.press("Approve");
  await deleting.output();
  assert.equal(await exists(note), false);
});

test("the record stays after a denial", async () => {
  const note = await addNote("Tax return");
  const deleting = send("DELETE", note);
  await person.decide(deleting, "Deny");
  await assert.rejects(deleting.output(), /was denied/);
  assert.equal(await exists(note), true);
});

test("a record that changes while the person decides is asked about again", async () => {
  const note = await addNote("Scratch");
  const deleting = send("DELETE", note);
  await person.open(await deleting.approvalUrl());
  await direct("PATCH", note, { title: "Thesis" });
  await person.press("Approve");
  await deleting.until(() => deleting.stderr.includes("Delete the note “Thesis”"));
  assert.equal(await exists(note), true);
});

test("what json-server offers but no route lists is refused", async () => {
  const note = await addNote("Diary");
  const editing = send("PATCH", note, { body: { title: "Overwritten" } });
  await assert.rejects(editing.output(), /the API answered 40[345]/);
  assert.equal((await (await direct("GET", note)).json()).title, "Diary");
});
