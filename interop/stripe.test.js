// Stripe's own SDK, through the gateway, to a small API in Stripe's style.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, before, test } from "node:test";

import Stripe from "stripe";

import { Person, stopAll } from "./support/browser.js";
import { connect } from "./support/connected.js";
import { deploy } from "./support/deployment.js";
import { freePorts } from "./support/programs.js";

const USER = { username: "alice", password: "a long enough password" };
const KEY = "the-key-that-only-the-gateway-has";
const PRICE = { id: "price_1", object: "price", amount: "20.00", currency: "usd" };

/** Comes before the manual's `error_body`. */
const api = ({ resource, upstream }) => `
[[api]]
resource = "${resource}"
name = "Payments"
upstream = "${upstream}"
credential = { header = "Authorization", prefix = "Bearer ", secret = { env = "PAYMENTS_KEY" } }
hold = 1
scope."refunds.write" = { title = "Refund payments", description = "Pay a customer back." }

[api.default_work]
type = "transaction_authority"
domain = "ecommerce"
boundary.total_amount_limit = { value = 50, currency = "USD" }
`;

const ROUTES = `
[[api.route]]
match = "GET /v1/prices/{id}"
safe = true

[[api.route]]
match = "POST /v1/refunds"
body = "form"
ask = { scope = "refunds.write", reason = "Refund {body.charge}" }

[[api.route]]
match = "POST /v1/invoiceitems"
body = "form"
lookup.price = "/v1/prices/{body.price}"
only = ["body.expand"]

[api.route.bounded]
type = "transaction_authority"
action = "purchase"
amount = { price = "{price.amount}", quantity = "{body.quantity}", currency = "{price.currency}" }
facts = { domain = "ecommerce", operation = "ecommerce.purchase", merchant = "https://pay.example", category = "services" }
`;

/** The writes that the API has carried out. */
const writes = [];
let issuer, stripe, person;

async function answer(request, response) {
  const reply = (status, body) =>
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  const form = new URLSearchParams(Buffer.concat(await request.toArray()).toString());
  if (request.headers.authorization !== `Bearer ${KEY}`) {
    reply(401, { error: { type: "invalid_request_error", message: "Invalid API key" } });
  } else if (request.method === "POST") {
    writes.push({ form: [...form], version: request.headers["stripe-version"] });
    reply(200, { id: `object_${writes.length}` });
  } else if (request.url.split("?")[0] === `/v1/prices/${PRICE.id}`) {
    reply(200, PRICE);
  } else {
    reply(404, { error: { type: "invalid_request_error", code: "resource_missing" } });
  }
}

before(async () => {
  const ports = await freePorts();
  let upstream, resource;
  [upstream, issuer, resource] = ports.map((port) => `http://127.0.0.1:${port}`);
  await once(createServer(answer).unref().listen(ports[0], "127.0.0.1"), "listening");
  const setup = { issuer, resource, upstream, user: USER };
  const { addAgent } = await deploy("docs/guides/gateway.md#Errors for an SDK", {
    ...setup,
    edit: (errorBody) => api(setup) + errorBody + ROUTES,
    under: ["env", `PAYMENTS_KEY=${KEY}`],
  });
  person = await Person.at(USER);
  const gateway = { protocol: "http", host: "127.0.0.1", port: ports[2] };
  stripe = new Stripe(await connect(setup, addAgent, person), { ...gateway, telemetry: false });
});
after(stopAll);

async function errorOf(call) {
  const error = await call.then(() => assert.fail("it passed"), (thrown) => thrown);
  assert.ok(error instanceof Stripe.errors.StripeError, error);
  return error;
}

test("a read passes, and so does the API's own error", async () => {
  assert.deepEqual({ ...(await stripe.prices.retrieve(PRICE.id, { expand: ["product"] })) }, PRICE);
  assert.equal((await errorOf(stripe.prices.retrieve("price_2"))).code, "resource_missing");
});

test("a held call's error has the link, and after approval the form arrives whole", async () => {
  const refund = () => stripe.refunds.create({ charge: "ch_1", expand: ["charge", "payment_intent"] });
  const error = await errorOf(refund());
  assert.equal(error.code, "interaction_required");
  const [link] = error.message.match(new RegExp(`${issuer}/approvals/[\\w-]+`));
  await person.open(link);
  assert.equal(await person.heading(), "Refund “ch_1”");
  assert.match(await person.page.getByRole("main").innerText(), /expand.*payment_intent/s);
  assert.deepEqual(writes, []);

  await person.press("Approve");
  assert.equal((await refund()).id, "object_1");
  const form = [["charge", "ch_1"], ["expand[0]", "charge"], ["expand[1]", "payment_intent"]];
  assert.deepEqual(writes.splice(0), [{ form, version: Stripe.API_VERSION }]);
});

test("a repeat is charged once, and an exhausted budget's error has the balance", async () => {
  const bill = (quantity, options) =>
    stripe.invoiceItems.create({ price: PRICE.id, quantity, expand: ["price", "invoice"] }, options);
  const first = await bill(2, { idempotencyKey: "first" });
  assert.equal((await bill(2, { idempotencyKey: "first" })).id, first.id);

  const error = await errorOf(bill(1));
  assert.equal(error.statusCode, 403);
  assert.match(error.message, /20\.00 USD.*10\.00 USD is left/);
  assert.equal(writes.length, 1);
});
