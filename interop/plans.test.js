// A coding job on the official filesystem and git servers, for one prompt at each.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { Person, stopAll } from "./support/browser.js";
import { codingJob, GIT_SERVER, newRepository, unasked } from "./support/coding-job.js";
import { deploy } from "./support/deployment.js";
import { CLIENTS, beginHeld, words } from "./support/mcp-clients.js";
import { ROOT, freePorts, temporaryDirectory } from "./support/programs.js";

const USER = { username: "alice", password: "a long enough password" };
const FILES = join(ROOT, "node_modules/.bin/mcp-server-filesystem");
const root = realpathSync(temporaryDirectory());
let resource, person;

const gitRules = () => `
[[api]]
resource = "${resource}/git"
name = "Git"
mcp = true
command = ${JSON.stringify([GIT_SERVER])}
writable = ${JSON.stringify([root])}
scope.git = { title = "Commit", description = "Stage and commit changes." }
tool = [
  { match = "git_status", safe = true },
  { match = "git_add", ask = { scope = "git", reason = "Stage {args.files}", telling."args.repo_path" = "exact" } },
  { match = "git_commit", ask = { scope = "git", reason = "Commit", telling."args.repo_path" = "exact" } },
]`;

before(async () => {
  const [issuer, gateway] = (await freePorts()).map((port) => `http://127.0.0.1:${port}`);
  resource = gateway;
  const edit = (api) => api.replace(/^command = .*/m, `command = ${JSON.stringify([FILES, root])}`);
  await deploy("docs/guides/plans.md", { issuer, resource, user: USER, edit, more: gitRules() });
  person = await Person.at(USER);
});
after(stopAll);

async function begin(t, { connect }, name) {
  const repository = newRepository(join(root, name));
  const [files, git] = [await connect(`${resource}/files`, person), await connect(`${resource}/git`, person)];
  t.after(() => Promise.all([files.close(), git.close()]));
  const clientFor = (tool) => (tool.startsWith("git_") ? git : files);
  return { repository, files, git, clientFor };
}

async function assertDone(repository, files) {
  const log = execFileSync("git", ["-C", repository, "log", "--format=%s"], { encoding: "utf8" });
  assert.equal(log.trim().split("\n").length, 5);
  const path = join(`${repository}-other`, "stray.txt");
  mkdirSync(`${repository}-other`);
  const { result } = await beginHeld(files, person, "write_file", { path, content: "x" });
  return { result, path };
}

test("by plan, the job takes one prompt for each server", async (t) => {
  const { repository, files, git, clientFor } = await begin(t, CLIENTS[0], "planned");
  const lines = (calls, where) => ({ calls: calls.map((call) => ({ call, times: 10, where })) });
  for (const [client, plan] of [
    [files, lines(["write_file", "edit_file"], { path: { prefix: repository } })],
    [git, lines(["git_add", "git_commit"], { repo_path: { one_of: [repository] } })],
  ]) {
    const { result } = await beginHeld(client, person, "sayso_plan", plan);
    await person.press("Approve");
    assert.match(words(await result), /is approved/);
  }
  for (const [tool, args] of codingJob(repository)) {
    await unasked(clientFor(tool), tool, args);
  }
  const { result, path } = await assertDone(repository, files);
  assert.match(await person.page.getByRole("main").innerText(), /^Outside the plan/);
  await person.press("Deny and end the plan");
  words(await result, true);
  assert.equal(existsSync(path), false);
});

test("by allowing more, it takes as few", async (t) => {
  const { repository, files, git, clientFor } = await begin(t, CLIENTS[2], "allowed");
  const unprompted = new Set([files, git]);
  for (const [tool, args] of codingJob(repository)) {
    const client = clientFor(tool);
    if (/^(write_file|git_add)$/.test(tool) && unprompted.delete(client)) {
      const { result } = await beginHeld(client, person, tool, args);
      await person.page.getByText("Allow more like this").click();
      await person.page.getByLabel(/edit_file|git_commit/).check();
      await person.press("Approve this, and allow more");
      words(await result);
    } else {
      await unasked(client, tool, args);
    }
  }
  const { result, path } = await assertDone(repository, files);
  await person.press("Deny");
  words(await result, true);
  assert.equal(existsSync(path), false);
});
