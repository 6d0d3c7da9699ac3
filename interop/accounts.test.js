// People's own accounts: at Gitea, and at an MCP server with a login of its own.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { after, before, test } from "node:test";

import { Person, stopAll } from "./support/browser.js";
import { connect } from "./support/connected.js";
import { deploy } from "./support/deployment.js";
import { startGitea } from "./support/gitea.js";
import { CLIENTS, words } from "./support/mcp-clients.js";
import { expect, send } from "./support/plain.js";
import { freePorts, Program, ROOT, SAYSO, temporaryDirectory } from "./support/programs.js";

const password = "a long password";
const USERS = ["alice", "bob"].map((username) => ({ username, password }));
const ROUTES = `
[[api.route]]
match = "GET /repos/{owner}/{repo}"
safe = true

[[api.route]]
match = "POST /repos/{owner}/{repo}/issues"
safe = true
`;
const EXAMPLE = "node_modules/@modelcontextprotocol/sdk/dist/esm/examples/server/simpleStreamableHttp.js";

let site, gitea;

const atGitea = ({ username }) => ({ username: `${username}-dev`, password });

before(async () => {
  const [port] = await freePorts();
  site = `http://127.0.0.1:${port}`;
  gitea = await startGitea(port);
  for (const user of USERS.map(atGitea)) {
    await gitea.addUser(user);
    expect(201, await gitea.as(user.username)("POST", "/user/repos", { name: "diary", private: true }));
  }
});

after(stopAll);

async function places() {
  const [issuer, resource] = (await freePorts()).map((port) => `http://127.0.0.1:${port}`);
  return { issuer, resource, upstream: site, user: USERS[0], manager: USERS[1] };
}

async function logInAtGitea(person) {
  await person.press("Continue to Gitea");
  await person.page.locator("#user_name").fill(atGitea(person.user).username);
  await person.page.locator("#password").fill(password);
  await person.press("Sign In");
  await person.press("Authorize Application");
}

async function pasteToken(person) {
  const { username } = atGitea(person.user);
  const made = await send(`${site}/api/v1/users/${username}/tokens`, {
    method: "POST",
    headers: { authorization: `Basic ${btoa(`${username}:${password}`)}`, "content-type": "application/json" },
    body: JSON.stringify({ name: crypto.randomUUID(), scopes: ["write:user", "write:repository", "write:issue"] }),
  });
  const link = await person.page.getByRole("link", { name: "Get a token" }).getAttribute("href");
  assert.equal(link, `${site}/user/settings/applications`);
  await person.page.getByLabel("Token").fill(expect(201, made).sha1);
  await person.press("Link account");
}

/** Gives each person with a way to call as their agent. */
async function eachActsAsItsPerson(setup, { addAgent }, link) {
  const people = [];
  for (const user of USERS) {
    const person = await Person.at(user);
    person.linkAccount = async () => {
      await link(person);
      await person.page.getByText(`as ${user.username}-dev`).waitFor();
    };
    const authorization = `Bearer ${await connect(setup, addAgent, person)}`;
    const headers = { authorization, "content-type": "application/json" };
    const call = (method, path, body) => send(`${setup.resource}/repos/${path}`, { method, headers, body });
    people.push({ person, call, name: atGitea(user).username });
  }
  for (const [{ call, name }, other] of [people, people.toReversed()]) {
    assert.equal(expect(200, await call("GET", `${name}/diary`)).private, true);
    expect(404, await call("GET", `${other.name}/diary`));
    assert.equal(expect(201, await call("POST", `${name}/diary/issues`, `{"title":"Dig"}`)).user.login, name);
  }
  return people;
}

test("two people link Gitea by OAuth, and a grant that is revoked there asks for a new link", async () => {
  const setup = await places();
  async function register(api, directory) {
    const config = join(directory, "draft.toml");
    const initial = readFileSync(join(directory, "sayso.toml"), "utf8");
    writeFileSync(config, initial + api.replace(/^client_.*/gm, ""));
    const refusal = await new Program(SAYSO, ["check", "--config", config]).output().catch(String);
    const application = { name: "Sayso", confidential_client: true, redirect_uris: [refusal.match(/redirect URI (\S+)/)[1]] };
    const client = expect(201, await gitea.as("operator")("POST", "/user/applications/oauth2", application));
    writeFileSync(join(directory, "gitea.secret"), client.client_secret);
    return api.replace("the id from Gitea", client.client_id);
  }
  const deployed = await deploy("docs/guides/accounts.md#By OAuth", { ...setup, edit: register, more: ROUTES });
  const [alice, bob] = await eachActsAsItsPerson(setup, deployed, logInAtGitea);

  await alice.person.page.goto(`${site}/user/settings/applications`);
  const revocation = alice.person.page.locator("[data-url*='/revoke/']");
  const form = { _csrf: (await alice.person.page.evaluate("window.config.csrfToken")) ?? "" };
  await alice.person.page.request.post(site + (await revocation.getAttribute("data-url")), { form });
  const refusal = expect(403, await alice.call("GET", "alice-dev/diary"));
  expect(200, await bob.call("GET", "bob-dev/diary"));

  await alice.person.open(refusal.interaction_uri);
  await alice.person.press("Continue to Gitea");
  await alice.person.press("Authorize Application");
  expect(200, await alice.call("GET", "alice-dev/diary"));
});

test("two people link Gitea by a pasted token, and unlinking stops only one's agent", async () => {
  const setup = await places();
  const edit = (api) => api.replace("oauth", "token").replace(/^(client_|scopes).*/gm, "");
  const deployed = await deploy("docs/guides/accounts.md#By OAuth", { ...setup, edit, more: ROUTES });
  const [alice, bob] = await eachActsAsItsPerson(setup, deployed, pasteToken);

  await alice.person.open(`${setup.issuer}/accounts`);
  await alice.person.press("Unlink");
  await deployed.server.until(async () => (await alice.call("GET", "alice-dev/diary")).status === 403);
  expect(200, await bob.call("GET", "bob-dev/diary"));
});

test("an MCP server with its own OAuth needs only its URL, for each official client", async () => {
  const [port, authPort] = await freePorts();
  const env = { MCP_PORT: port, MCP_AUTH_PORT: authPort };
  const server = new Program(process.execPath, [join(ROOT, EXAMPLE), "--oauth", "--oauth-strict"], { env });
  const setup = { ...(await places()), upstream: `http://localhost:${port}` };
  await server.serving(setup.upstream);
  const more = `tool = [{ match = "greet", safe = true }]`;
  await deploy("docs/guides/accounts.md#By discovery", { ...setup, more });

  const person = await Person.at(USERS[0]);
  person.linkAccount = async () => {
    person.linkAccount = undefined;
    await person.press("Continue to Tracker");
  };
  for (const { connect } of CLIENTS) {
    const client = await connect(`${setup.resource}/mcp`, person);
    assert.equal(words(await client.call("greet", { name: "Alice" })), "Hello, Alice!");
    await client.close();
  }
});

test("the tutorial works word for word", async () => {
  const page = readFileSync(join(ROOT, "docs/start/use-your-own-account.md"), "utf8");
  const script = [...page.matchAll(/^```sh\n(.*?)^```$/gms)].map(([, block]) => block).join("");
  const env = { GITEA_URL: site, PATH: dirname(SAYSO) + delimiter + process.env.PATH, BROWSER: "true" };
  const start = `trap 'kill $! 2>/dev/null || true' EXIT; cd "$0"\n`;
  const shell = new Program("bash", ["-ec", start + script, temporaryDirectory()], { env });
  const printed = (pattern) => shell.until(() => shell.stderr.match(pattern)?.[0]);

  const person = await Person.at(USERS[0]);
  await person.open(await printed(/http\S+\/authorize\S+(?=\s)/));
  await pasteToken(person);
  await person.press("Approve");
  await person.open(await printed(/http\S+\/approvals\/\w+(?=\s)/));
  await person.page.getByText("as alice-dev").waitFor();
  await person.press("Approve");

  const output = await shell.output();
  assert.match(output, /"full_name":"alice-dev\/diary".*"full_name":"alice-dev\/seeds".*alice-dev +linked/s);
});
