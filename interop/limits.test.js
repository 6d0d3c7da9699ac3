// Input past each limit on size is refused, by one process that uses little memory.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { Readable, pipeline } from "node:stream";
import { after, before, describe, test } from "node:test";

import { deploy } from "./support/deployment.js";
import { PlainAgent, PlainPerson, expect, send } from "./support/plain.js";
import { freePorts, stopPrograms } from "./support/programs.js";
import { FRAME, closeCode, frame, head, unfinished } from "./support/raw.js";
import { purchases, usd } from "./support/shop.js";

const [KiB, MiB] = [2 ** 10, 2 ** 20];
const MOST_MEMORY = 64 * MiB;
const FORM = "application/x-www-form-urlencoded";
const CALLBACK = "http://127.0.0.1/callback";
const USER = { username: "alice", password: "correct horse battery" };
const PRODUCT = JSON.stringify({ name: "Mouse", price: "1", currency: "USD", category: "mice" });

const configuration = (upstream) => `
[[api.route]]
match = "POST /search"
safe = true

[[api.route]]
match = "PUT /file"
safe = true

[[api.route]]
match = "POST /notes"
ask = { scope = "orders.write", reason = "Write a note" }

[[api.route]]
match = "POST /cart"
lines = "body.items[*]"
lookup.product = "/products/{line}"
ask = { scope = "orders.write", reason = "Fill the cart" }

[[resource]]
id = "${upstream}/metadata"
scopes = ["write"]

[[resource]]
id = "${upstream}/keys"
scopes = ["write"]
`;

let issuer, resource, upstream, server, agent, person, tokens;

function* spaces(bytes) {
  const chunk = Buffer.alloc(64 * KiB, " ");
  for (let sent = 0; sent < bytes; sent += chunk.length) {
    yield chunk;
  }
}

/** The shop, and two resources whose metadata or keys never end. */
function answer(incoming, response) {
  const { url } = incoming;
  if (url === "/.well-known/oauth-protected-resource/keys") {
    response.end(JSON.stringify({ resource: `${upstream}/keys`, jwks_uri: `${upstream}/endless` }));
  } else if (/(endless|metadata)$/.test(url)) {
    pipeline(Readable.from(spaces(Infinity)), response, () => {});
  } else if (url.startsWith("/products/")) {
    response.end(PRODUCT.padEnd(Number(url.split("/").at(-1))));
  } else {
    let received = 0;
    incoming.on("data", (chunk) => (received += chunk.length));
    incoming.on("end", () => response.end(String(received)));
  }
}

before(async () => {
  const ports = await freePorts();
  [upstream, issuer, resource] = ports.map((port) => `http://127.0.0.1:${port}`);
  await once(createServer(answer).unref().listen(ports[0], "127.0.0.1"), "listening");
  // Each thread has a heap, so their number must not depend on the machine.
  // Otherwise the 32 MiB of a password hash would count long after they were freed.
  const under = ["env", "TOKIO_WORKER_THREADS=2", "MIMALLOC_PURGE_DELAY=0"];
  const setup = { issuer, resource, upstream, user: USER, more: configuration(upstream), under };
  const deployed = await deploy("docs/guides/budgets.md", setup);
  server = deployed.server;
  agent = new PlainAgent(setup, await deployed.addAgent("Shopper", "--redirect-uri", CALLBACK));
  person = new PlainPerson(issuer, USER);
  await person.logIn();
  tokens = expect(200, await agent.grant());
});

after(stopPrograms);

/** Without the program's code. An rlimit would count what the allocator reserves and never touches. */
function peakMemory() {
  const status = readFileSync(`/proc/${server.child.pid}/status`, "utf8");
  const bytes = (name) => KiB * Number(status.match(new RegExp(`${name}:\\s*(\\d+)`))[1]);
  return bytes("VmHWM") - bytes("RssFile");
}

/** Runs `body`, and then checks that server and gateway still serve, and have stayed small. */
function limit(name, body) {
  test(name, async () => {
    await body();
    expect(200, await agent.call(expect(200, await agent.grant()), "POST", "/search", {}));
    assert.doesNotMatch(server.stderr, /panicked/);
    assert.ok(peakMemory() < MOST_MEMORY, `the process has used ${peakMemory()} bytes`);
  });
}

function refused(answer, status, error, description) {
  assert.equal(expect(status, answer).error, error);
  assert.match(answer.json.error_description, description);
}

const nested = (depth) => `${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`;
const list = (length, item) => Array.from({ length }, (_, index) => item(index));
const base64 = (text) => Buffer.from(text).toString("base64url");
const jwt = (typ, claims) =>
  [JSON.stringify({ alg: "ES256", typ }), claims, "signature"].map(base64).join(".");
const long = (typ) => jwt(typ, JSON.stringify({ pad: "x".repeat(12 * KiB) }));
const CHALLENGE = "scope-challenge+jwt";

/** The answer must come without the rest of the body, whether or not its length is declared. */
async function refusesBodyOver(bytes, url, headers) {
  const declared = head(url, { ...headers, "content-length": 2 ** 40 });
  assert.equal(await unfinished(url, `${declared}\r\n\r\n`), 413);
  const chunked = head(url, { ...headers, "transfer-encoding": "chunked" });
  const chunk = `${(2 ** 40).toString(16)}\r\n${" ".repeat(bytes + 1)}`;
  assert.equal(await unfinished(url, `${chunked}\r\n\r\n${chunk}`), 413);
}

async function refusesHeadOver64KiB(url) {
  assert.notEqual(
    await unfinished(url, `${head(url, { pad: "x".repeat(63 * KiB) })}\r\n\r\n`),
    431,
  );
  assert.equal(await unfinished(url, head(url, { pad: "x".repeat(64 * KiB) })), 431);
  assert.equal(await unfinished(url, `GET /${"x".repeat(64 * KiB)}`), 431);
}

describe("the server", () => {
  limit("request line and headers", () => refusesHeadOver64KiB(`${issuer}/token`));

  for (const path of ["/token", "/par", "/introspect", "/revoke", "/agent/authorize", "/login"]) {
    limit(`a form at ${path}`, () =>
      refusesBodyOver(128 * KiB, issuer + path, { "content-type": FORM }),
    );
  }

  limit("a registration", () =>
    refusesBodyOver(16 * KiB, `${issuer}/register`, { "content-type": "application/json" }),
  );

  limit("a challenge's length", async () => {
    refused(await agent.submit(long(CHALLENGE)), 400, "invalid_scope_challenge", /16384 bytes/);
  });

  limit("an assertion's length", async () => {
    const body = new URLSearchParams({
      grant_type: "client_credentials",
      client_assertion_type: "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
      client_assertion: long("JWT"),
    });
    const answer = await send(`${issuer}/token`, { method: "POST", body });
    refused(answer, 401, "invalid_client", /16384 bytes/);
  });

  limit("nesting in a JWT", async () => {
    for (const depth of [33, 1900]) {
      const answer = await agent.submit(jwt(CHALLENGE, nested(depth)));
      refused(answer, 400, "invalid_scope_challenge", /32 levels/);
    }
  });

  limit("state", async () => {
    const form = { response_type: "code", redirect_uri: CALLBACK, state: "x".repeat(4097) };
    refused(await agent.post("/par", form), 400, "invalid_request", /4096 bytes/);
  });

  const inDetails = (text) => agent.grant({ authorization_details: text });
  const within = (boundary) => agent.askFor(purchases(boundary));
  const texts = (count, length) => list(count, (index) => String(index).padEnd(length, "x"));
  const budget = (value) => ({ total_amount_limit: usd(value) });
  for (const [name, ask, description] of [
    ["JSON in a parameter", () => inDetails("[]".padEnd(32 * KiB + 1)), /32768 bytes/],
    ["nesting in a parameter", () => inDetails(nested(33)), /32 levels/],
    [
      "the deepest nesting that fits",
      () => inDetails("[".repeat(16e3) + "]".repeat(16e3)),
      /32 levels/,
    ],
    ["instances", () => agent.askFor(...list(11, () => purchases(budget(1)))), /1 to 10/],
    ["an instance's size", () => within({ category: texts(33, 500) }), /16384 bytes/],
    ["a list", () => within({ category: texts(101, 5) }), /category.* 100 items/],
    ["a string", () => within({ category: texts(1, 513) }), /category.* 512 characters/],
    ["an amount", () => within(budget(1e12 + 1)), /1,000,000,000,000/],
    ["decimal places", () => within(budget(1.0000001)), /6 decimal places/],
  ]) {
    limit(name, async () => refused(await ask(), 400, "invalid_request", description));
  }

  limit("an instance at its limits is accepted", async () => {
    const category = [...texts(99, 5), ...texts(1, 512)];
    await agent.work(purchases({ ...budget(1e12), category }), person);
  });

  limit("tasks below tasks", async () => {
    const instance = purchases(budget(10));
    let deepest = await agent.work(instance, person);
    for (let depth = 0; depth < 8; depth++) {
      deepest = expect(200, await agent.narrow(deepest, instance));
    }
    refused(await agent.narrow(deepest, instance), 400, "invalid_request", /8 times/);
  });

  for (const [name, frames] of [
    ["a WebSocket message", [frame(FRAME.text, 16 * KiB + 1)]],
    ["a WebSocket frame that announces a terabyte", [frame(FRAME.text, 2 ** 40, 0)]],
    ["a WebSocket message in parts", [frame(FRAME.firstPart, 16 * KiB), frame(FRAME.nextPart, 1)]],
    ["pings", list(101, () => frame(FRAME.ping, 0))],
  ]) {
    limit(name, async () => {
      const step = await agent.step(await agent.call(tokens, "POST", "/notes", { name }));
      assert.equal(await closeCode(agent, step, frames), 1008);
    });
  }

  for (const document of ["metadata", "keys"]) {
    limit(`a resource's ${document}`, async () => {
      const now = Math.floor(Date.now() / 1000);
      const claims = {
        iss: `${upstream}/${document}`,
        aud: issuer,
        iat: now,
        exp: now + 60,
        jti: "1",
        client_id: agent.client.client_id,
        scope: "write",
        reason: "Write",
      };
      const answer = await agent.submit(jwt(CHALLENGE, JSON.stringify(claims)));
      refused(answer, 400, "invalid_scope_challenge", /1048576 bytes/);
    });
  }
});

describe("the gateway", () => {
  const post = (path, body) => agent.call(tokens, "POST", path, body);
  const cart = (...items) => post("/cart", { items });
  const challenged = (answer) => assert.equal(expect(403, answer).error, "insufficient_scope");

  limit("request line and headers", () => refusesHeadOver64KiB(`${resource}/search`));

  for (const [kind, path] of [
    ["is safe", "/search"],
    ["asks", "/notes"],
    ["is bounded", "/orders"],
  ]) {
    limit(`a body on a route that ${kind}`, () =>
      refusesBodyOver(MiB, resource + path, {
        authorization: `Bearer ${tokens.access_token}`,
        "content-type": "application/json",
      }),
    );
  }

  limit("a body of exactly 1 MiB passes", async () => {
    assert.equal((await post("/search", "{}".padEnd(MiB))).text, String(MiB));
  });

  limit("a body that it does not read streams through, at twice the memory allowed", async () => {
    const headers = { authorization: `Bearer ${tokens.access_token}` };
    const upload = request(`${resource}/file`, { method: "PUT", headers });
    Readable.from(spaces(2 * MOST_MEMORY)).pipe(upload);
    const [response] = await once(upload, "response");
    assert.equal((await response.toArray()).join(""), String(2 * MOST_MEMORY));
  });

  limit("a token's length", async () => {
    const answer = await agent.call({ access_token: long("at+jwt") }, "POST", "/search", {});
    refused(answer, 401, "invalid_token", /16384 bytes/);
  });

  limit("nesting", async () => {
    challenged(await post("/notes", nested(32)));
    for (const depth of [33, 170_000]) {
      refused(await post("/notes", nested(depth)), 400, "invalid_request", /32 levels/);
    }
  });

  limit("lines", async () => {
    challenged(await cart(...list(100, () => "a")));
    refused(await cart(...list(101, () => "a")), 400, "invalid_request", /1 to 100 lines/);
  });

  limit("a value in a lookup", async () => {
    challenged(await cart("a".repeat(1024)));
    refused(await cart("a".repeat(1025)), 400, "invalid_request", /cannot be looked up/);
  });

  limit("a lookup's answer", async () => {
    challenged(await cart(MiB));
    expect(502, await cart(MiB + 1));
    expect(502, await cart("endless"));
  });

  limit("a challenge's size", async () => {
    const notes = list(10, () => "x".repeat(900));
    challenged(await post("/notes", { notes }));
  });

  // An object with one member takes the most memory for each byte of JSON.
  const chain = `${'{"":'.repeat(30)}0${"}".repeat(30)}`;
  const chains = (count) => `[${list(count, () => chain)}]`;

  limit("values in a body", async () => {
    refused(await post("/notes", chains(6800)), 400, "invalid_request", /50000 values/);
  });

  limit("the most values that are read fit in memory", async () => {
    challenged(await post("/notes", chains(1612)));
  });

  limit("many values below a long name", async () => {
    const body = { ["x".repeat(900 * KiB)]: list(49_000, () => 0) };
    challenged(await post("/notes", body));
  });
});
