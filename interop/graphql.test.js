// A server made of `graphql` and `graphql-http`, behind the manual's rules and behind imported ones.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, before, beforeEach, describe, test } from "node:test";

import { buildSchema, getIntrospectionQuery } from "graphql";
import { createHandler } from "graphql-http/lib/use/http";

import { Person, stopAll } from "./support/browser.js";
import { connect } from "./support/connected.js";
import { deploy } from "./support/deployment.js";
import { deployImported } from "./support/imported.js";
import { expect, send } from "./support/plain.js";
import { freePorts } from "./support/programs.js";

const USER = { username: "alice", password: "a long enough password" };
const TITLES = { 1: "Fix the login", 2: "Write the manual" };

const schema = buildSchema(`
  type Issue { id: ID!, title: String! }
  type Query { issue(id: ID!): Issue, apiToken: String }
  type Mutation {
    "Close an issue"
    closeIssue(id: ID!, comment: String): Issue
    "Delete an issue for good"
    deleteIssue(id: ID!): Issue
  }
`);

/** The mutations that the server has run. */
let done;
let tracker;

const issue = ({ id }) => TITLES[id] && { id, title: TITLES[id] };
const mutation = (verb) => (args) => {
  done.push(`${verb} ${args.id}`);
  return issue(args);
};
const rootValue = {
  issue,
  apiToken: "s3cret",
  closeIssue: mutation("close"),
  deleteIssue: mutation("delete"),
};

/** Starts the server, and in front of it what `deploying` sets up. */
async function start(deploying) {
  const ports = await freePorts();
  const [upstream, issuer, resource] = ports.map((port) => `http://127.0.0.1:${port}`);
  const api = createServer(createHandler({ schema, rootValue }));
  await once(api.unref().listen(ports[0], "127.0.0.1"), "listening");
  const setup = { issuer, resource, upstream, user: USER };
  const { server, addAgent } = await deploying(setup);
  const person = await Person.at(USER);
  const headers = { authorization: `Bearer ${await connect(setup, addAgent, person)}` };
  tracker = { issuer, url: `${resource}/graphql`, server, person, headers };
}

const postTo = (url, body, headers) =>
  send(url, {
    method: "POST",
    headers: { ...headers, "content-type": "application/json" },
    body: JSON.stringify(body),
  });

const post = (body) => postTo(tracker.url, body, tracker.headers);
const get = (query) =>
  send(`${tracker.url}?${new URLSearchParams({ query })}`, { headers: tracker.headers });

/** Sends a request that is held, opens its page from the home page, and gives a way to decide. */
async function held(body) {
  const { issuer, server, person } = tracker;
  const answer = post(body);
  const link = person.page.locator("a[href*='/approvals/']").first();
  await server.until(async () => {
    await person.open(issuer);
    return link.isVisible();
  });
  await person.loading(() => link.click());
  assert.deepEqual(done, []);
  return {
    heading: await person.heading(),
    text: await person.page.getByRole("main").innerText(),
    async decide(button) {
      await person.press(button);
      // On a slow machine the hold ends first, and the agent must send the request again.
      const { text } = await answer;
      return text.includes("interaction_required") ? post(body) : answer;
    },
  };
}

beforeEach(() => (done = []));
after(stopAll);

describe("the manual's example", () => {
  before(() => start((setup) => deploy("docs/guides/graphql.md", setup)));

  test("queries are free, by POST and by GET, and so is introspection", async () => {
    const query = "{ issue(id: 1) { title } }";
    for (const answer of [await post({ query }), await get(query)]) {
      assert.deepEqual(expect(200, answer), { data: { issue: { title: "Fix the login" } } });
    }
    const { data } = expect(200, await post({ query: getIntrospectionQuery() }));
    assert.equal(data.__schema.mutationType.name, "Mutation");
  });

  test("a mutation waits, on a page that names the issue", async () => {
    const query = "mutation Close($id: ID!) { closeIssue(id: $id) { id } }";
    const request = await held({ query, variables: { id: "1" } });
    assert.equal(request.heading, "Close the issue “Fix the login”");
    const answer = await request.decide("Approve");
    assert.deepEqual(expect(200, answer), { data: { closeIssue: { id: "1" } } });
    assert.deepEqual(done, ["close 1"]);
  });

  test("two mutations under aliases are one approval that shows both", async () => {
    const query = `mutation {
      issue: closeIssue(id: 1) { id }
      ... on Mutation { other: closeIssue(id: 2, comment: "Done") { id } }
    }`;
    const request = await held({ query });
    assert.match(request.text, /Fix the login.*Write the manual.*Done/s);
    expect(200, await request.decide("Approve"));
    assert.deepEqual(done, ["close 1", "close 2"]);
  });

  test("a mutation behind a query in a batch waits too, and a denial has GraphQL's shape", async () => {
    const batch = [{ query: "{ issue(id: 1) { id } }" }, { query: "mutation { closeIssue(id: 2) { id } }" }];
    const request = await held(batch);
    assert.match(request.heading, /Write the manual/);
    const [refusal] = [expect(403, await request.decide("Deny"))].flat();
    assert.match(refusal.errors[0].message, /denied/);
    assert.deepEqual(done, []);
  });

  test("nothing hides a mutation that has no rule", async () => {
    const deleting = "deleteIssue(id: 1) { id }";
    for (const body of [
      { query: `mutation { closeIssue: ${deleting} }` },
      { query: `mutation { __typename: ${deleting} }` },
      { query: `mutation { closeIssue(id: 2) { id } ${deleting} }` },
      { query: `mutation { ...F } fragment F on Mutation { ${deleting} }` },
      { query: `mutation($no: Boolean = false) { ... @skip(if: $no) { ${deleting} } }` },
      { query: `query A { __typename } mutation B { ${deleting} }`, operationName: "B" },
      [{ query: "{ __typename }" }, { query: `mutation { ${deleting} }` }],
    ]) {
      const [refusal] = [expect(403, await post(body))].flat();
      assert.match(refusal.errors[0].message, /deleteIssue/);
    }
    assert.deepEqual(done, []);
  });

  test("a query is free beside an operation that is not chosen", async () => {
    const query = `query A($id: ID!) { issue(id: $id) { id } }
      mutation B { ...F } fragment F on Mutation { deleteIssue(id: 1) { id } }`;
    const answer = await post({ query, operationName: "A", variables: { id: 2 } });
    assert.deepEqual(expect(200, answer), { data: { issue: { id: "2" } } });
    assert.deepEqual(done, []);
  });
});

describe("rules imported from the server's introspection", () => {
  before(() =>
    start(async (setup) => {
      const upstream = `${setup.upstream}/graphql`;
      const { text } = await postTo(upstream, { query: getIntrospectionQuery() });
      const edit = (draft) => draft.replace(/^upstream = .*\n/m, "$&hold = 25\n");
      return deployImported("graphql", text, { ...setup, upstream, edit });
    }),
  );

  test("a query is free", async () => {
    const answer = await post({ query: "{ issue(id: 2) { title } }" });
    assert.equal(expect(200, answer).data.issue.title, "Write the manual");
  });

  test("a query for a token waits", async () => {
    const request = await held({ query: "{ issue: apiToken }" });
    const answer = await request.decide("Deny");
    expect(403, answer);
    assert.doesNotMatch(answer.text, /s3cret/);
  });

  test("a mutation waits, with its description as the reason", async () => {
    const request = await held({ query: `mutation { deleteIssue(id: "2") { id } }` });
    assert.match(request.heading, /^Delete an issue for good.*“2”/);
    expect(200, await request.decide("Approve"));
    assert.deepEqual(done, ["delete 2"]);
  });
});
