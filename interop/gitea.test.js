// Gitea, unmodified, behind routes imported from its own Swagger document.

import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { after, before, test } from "node:test";

import { Person, stopAll } from "./support/browser.js";
import { connect } from "./support/connected.js";
import { startGitea } from "./support/gitea.js";
import { deployImported } from "./support/imported.js";
import { expect, send } from "./support/plain.js";
import { freePorts } from "./support/programs.js";

const USER = { username: "alice", password: "a long enough password" };
const REPO = "/repos/alice/garden";
const ISSUES = ["Dig", "Sow", "Water", "Weed", "Harvest"];
const MERGE = `match = "POST /repos/{owner}/{repo}/pulls/{index}/merge"\n`;
const LOOKUP = `lookup.pull = "/repos/{path.owner}/{path.repo}/pulls/{path.index}"\n`;
const MERGE_REASON = "Merge {pull.title} into {pull.base.ref} of {pull.base.repo.full_name}";

/** The operator's edits: calls are held, Gitea learns who calls, and only a merge into main asks. */
const review = (draft) =>
  draft
    .replace(/^upstream = .*\n/m, `$&hold = 1\nidentity.name = "X-WebAuth-User"\n`)
    .replace(
      MERGE,
      `${MERGE}${LOOKUP}when."pull.base.ref".none_of = ["main"]
only = ["body.Do"]
safe = true

[[api.route]]
${MERGE}${LOOKUP}`,
    )
    .replace(/"Merge a pull request: .*"/, `"${MERGE_REASON}"`);

let upstream, resource, swagger, gitea, direct, deployed, token, person, toMain, toDrafts;

async function openPull(title, base, head, path) {
  const file = { content: btoa(`${title}\n`), branch: base, new_branch: head };
  expect(201, await direct("POST", `${REPO}/contents/${path}`, file));
  const { number } = expect(201, await direct("POST", `${REPO}/pulls`, { title, base, head }));
  return `${REPO}/pulls/${number}`;
}

before(async () => {
  const ports = await freePorts();
  let issuer;
  [upstream, issuer, resource] = ports.map((port) => `http://127.0.0.1:${port}`);
  gitea = await startGitea(ports[0]);
  direct = gitea.as(USER.username);
  const repository = { name: "garden", private: true, auto_init: true, default_branch: "main" };
  expect(201, await direct("POST", "/user/repos", repository));
  for (const title of ISSUES) {
    expect(201, await direct("POST", `${REPO}/issues`, { title }));
  }
  expect(201, await direct("POST", `${REPO}/branches`, { new_branch_name: "drafts" }));
  toMain = await openPull("Plant roses", "main", "plant/roses", "beds/north/roses.txt");
  toDrafts = await openPull("Plant tulips", "drafts", "plant/tulips", "tulips.txt");

  swagger = (await send(`${upstream}/swagger.v1.json`)).text;
  const setup = { issuer, resource, upstream, user: USER, edit: review };
  deployed = await deployImported("openapi", swagger, setup);
  person = await Person.at(USER);
  token = await connect(setup, deployed.addAgent, person);
});
after(stopAll);

/** A `body` that is no form is sent as JSON. */
function call(method, path, body, headers) {
  const isJson = body && !(body instanceof FormData);
  return send(resource + path, {
    method,
    headers: {
      authorization: `Bearer ${token}`,
      ...(isJson && { "content-type": "application/json" }),
      ...headers,
    },
    body: isJson ? JSON.stringify(body) : body,
  });
}

/** Sends a request that must wait, and gives the text of its page, on which the person is left. */
async function ask(...request) {
  const refusal = expect(403, await call(...request));
  assert.equal(refusal.error, "interaction_required", refusal.error_description);
  await person.open(refusal.interaction_uri);
  return person.page.getByRole("main").innerText();
}

async function approve(...request) {
  await person.press("Approve");
  return call(...request);
}

const pullAt = async (path) => expect(200, await direct("GET", path));

/** Gitea checks for conflicts in the background, and refuses a merge until it has. */
const checked = (pull) => gitea.program.until(async () => (await pullAt(pull)).mergeable);

test("Gitea knows the person, whoever the agent claims to be", async () => {
  expect(200, await gitea.as("bob")("GET", "/user"));
  for (const headers of [{}, { "x-webauth-user": "bob" }]) {
    assert.equal(expect(200, await call("GET", "/user", undefined, headers)).login, "alice");
  }
});

test("the agent pages through issues by Link, and never leaves the gateway", async () => {
  const pages = [];
  let next = `${resource}${REPO}/issues?type=issues&limit=2`;
  while (next) {
    const page = await call("GET", next.slice(resource.length));
    pages.push(expect(200, page).map((issue) => issue.title));
    const links = [...page.headers.get("link").matchAll(/<(.*?)>; rel="(.*?)"/g)];
    links.forEach(([, url]) => assert.equal(new URL(url).origin, resource));
    next = links.find(([, , relation]) => relation === "next")?.[1];
  }
  assert.equal(pages.length, 3);
  assert.deepEqual(pages.flat().sort(), ISSUES.toSorted());
});

test("it reads a pull request, its diff, a nested file and a branch with a slash", async () => {
  assert.equal(expect(200, await call("GET", toMain)).title, "Plant roses");
  assert.match((await call("GET", `${toMain}.diff`)).text, /^\+Plant roses$/m);
  const file = await call("GET", `${REPO}/contents/beds/north/roses.txt?ref=plant/roses`);
  assert.equal(atob(expect(200, file).content), "Plant roses\n");
  assert.equal(expect(200, await call("GET", `${REPO}/branches/plant/roses`)).name, "plant/roses");
});

test("a comment is made after approval, in the person's name", async () => {
  const path = `${REPO}/issues/1/comments`;
  const request = ["POST", path, { body: "The spade is in the shed." }];
  assert.match(await ask(...request), /The spade is in the shed\./);
  assert.deepEqual(expect(200, await direct("GET", path)), []);

  expect(201, await approve(...request));
  const comments = expect(200, await direct("GET", path));
  assert.deepEqual(
    comments.map(({ user, body }) => [user.login, body]),
    [["alice", "The spade is in the shed."]],
  );
});

test("an attachment of 5 MB is stored as it was approved, and no other", async () => {
  const path = `${REPO}/issues/1/assets`;
  const name = "Gärten 庭.zip";
  const attaching = (bytes) => {
    const form = new FormData();
    form.set("attachment", new Blob([bytes], { type: "application/zip" }), name);
    return ["POST", path, form];
  };
  const bytes = randomBytes(5_000_000);
  const page = await ask(...attaching(bytes));
  for (const shown of [name, "application/zip", createHash("sha256").update(bytes).digest("hex")]) {
    assert.ok(page.includes(shown), page);
  }

  const other = await approve(...attaching(randomBytes(bytes.length)));
  assert.equal(expect(403, other).error, "interaction_required");
  expect(201, await call(...attaching(bytes)));
  const attachments = expect(200, await direct("GET", path));
  assert.deepEqual(attachments.map((attachment) => attachment.name), [name]);
  const headers = { "x-webauth-user": USER.username };
  const stored = await fetch(attachments[0].browser_download_url, { headers });
  assert.ok(bytes.equals(Buffer.from(await stored.arrayBuffer())));
});

test("a merge into another branch than main passes unasked", async () => {
  await checked(toDrafts);
  expect(200, await call("POST", `${toDrafts}/merge`, { Do: "merge" }));
  assert.equal((await pullAt(toDrafts)).merged, true);
});

test("a merge into main waits for approval", async () => {
  const request = ["POST", `${toMain}/merge`, { Do: "merge" }];
  await ask(...request);
  assert.equal(await person.heading(), "Merge “Plant roses” into “main” of “alice/garden”");
  assert.equal((await pullAt(toMain)).merged, false);

  await checked(toMain);
  expect(200, await approve(...request));
  assert.equal((await pullAt(toMain)).merged_by.login, "alice");
  assert.equal((await call("GET", `${REPO}/raw/beds/north/roses.txt`)).text, "Plant roses\n");
});

test("a second import drafts only what is new", async () => {
  const newer = JSON.parse(swagger);
  newer.paths["/seasons"] = { get: { summary: "List the seasons", responses: {} } };
  const changes = await deployed.draft(JSON.stringify(newer), "--since", deployed.rules);
  assert.deepEqual(changes.match(/^match = .*/gm), [`match = "GET /seasons"`]);
});
