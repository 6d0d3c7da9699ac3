// Real frameworks that act and then report a failure, or act twice. The budget still holds.

import assert from "node:assert/strict";
import { once } from "node:events";
import { join } from "node:path";
import { after, test } from "node:test";

import express from "express";

import { Person, stopAll } from "./support/browser.js";
import { deploy } from "./support/deployment.js";
import { CLIENTS, PYTHON, words } from "./support/mcp-clients.js";
import { PlainAgent, PlainPerson, send } from "./support/plain.js";
import { Program, freePorts } from "./support/programs.js";

const USER = { username: "alice", password: "a long enough password" };

after(stopAll);

async function addresses() {
  const ports = await freePorts();
  const [upstream, issuer, resource] = ports.map((port) => `http://127.0.0.1:${port}`);
  return { port: ports[0], upstream, issuer, resource, user: USER };
}

/** An Express shop behind the example on `page`, and an agent with a work of 200 USD. */
async function expressShop(t, page) {
  const [places, orders] = [await addresses(), []];
  const mouse = { name: "Mouse", price: "25.00", currency: "USD", category: "accessories" };
  const shop = express()
    .get("/products/mouse", (_, response) => response.json(mouse))
    .post("/orders", express.json(), (request, response) => {
      const id = orders.push(request.body);
      response.format({ json: () => response.status(201).json({ id }) });
    })
    .set("env", "test")
    .listen(places.port, "127.0.0.1");
  t.after(() => shop.close());
  await once(shop, "listening");

  const { addAgent } = await deploy(page, places);
  const [agent, person] = [new PlainAgent(places, await addAgent("Buyer")), new PlainPerson(places.issuer, USER)];
  await person.logIn();
  const boundary = { total_amount_limit: { value: 200, currency: "USD" } };
  const work = await agent.work({ type: "transaction_authority", domain: "ecommerce", boundary }, person);
  const order = (body, headers) =>
    send(`${places.resource}/orders`, {
      method: "POST",
      headers: {
        authorization: `Bearer ${work.access_token}`,
        "content-type": "application/json",
        prefer: "scope-challenge",
        ...headers,
      },
      body: JSON.stringify({ sku: "mouse", ...body }),
    });
  return { orders, order };
}

test("an order that Express stores and then answers with 406 is counted", async (t) => {
  const { orders, order } = await expressShop(t, "docs/guides/budgets.md");
  const statuses = [];
  for (let sent = 0; sent < 3; sent++) {
    statuses.push((await order({ quantity: 4 }, { accept: "text/csv" })).status);
  }
  assert.deepEqual([statuses, orders.length], [[406, 406, 403], 2]);
});

for (const page of ["docs/guides/budgets.md", "docs/guides/budgets.md#Beyond the budget"]) {
  test(`the example in ${page} passes no large quantity and no tip`, async (t) => {
    const { orders, order } = await expressShop(t, page);
    for (const body of [{ quantity: 400 }, { quantity: 1, tip: 5000 }]) {
      assert.equal((await order(body)).status, 403);
    }
    assert.deepEqual([(await order({ quantity: 1 })).status, orders.length], [201, 1]);
  });
}

test("one order that is sent three times with one key is stored once", async (t) => {
  const { orders, order } = await expressShop(t, "docs/guides/budgets.md");
  const repeats = [1, 2, 3].map(() => order({ quantity: 8 }, { "idempotency-key": "order-1" }));
  const answers = (await Promise.all(repeats)).map(({ status, json }) => [status, json]);
  assert.deepEqual([answers, orders.length], [Array(3).fill([201, { id: 1 }]), 1]);
});

test("an order that a Python tool takes and then calls invalid is counted", async (t) => {
  const places = await addresses();
  const script = join(import.meta.dirname, "support/mcp_shop.py");
  await new Program(PYTHON, [script, places.port]).serving(places.upstream);
  const edit = () => `
[[api]]
resource = "${places.resource}/mcp"
name = "Shop"
mcp = true
upstream = "${places.upstream}/mcp"
default_work.type = "transaction_authority"
default_work.domain = "ecommerce"
default_work.boundary.total_amount_limit = { value = 50, currency = "USD" }

[[api.tool]]
match = "billed"
safe = true

[[api.tool]]
match = "order"
bounded.type = "transaction_authority"
bounded.action = "purchase"
bounded.amount = { price = "{args.usd}", currency = "USD" }
`;
  await deploy("docs/guides/mcp.md", { ...places, edit });
  const { connect } = CLIENTS.find(({ name }) => name === "TypeScript 2");
  const client = await connect(`${places.resource}/mcp`, await Person.at(USER));
  t.after(client.close);
  assert.equal(client.version, "2026-07-28");
  for (let sent = 0; sent < 2; sent++) {
    await assert.rejects(client.call("order", { usd: 20 }), /receipt could not be made/);
  }
  assert.match(words(await client.call("order", { usd: 20 }), true), /10.00 USD is left/);
  assert.equal(words(await client.call("billed", {})), "40");
});
