// Payments under an allowance that is nearly always full, and refunds that make room again.

import { randomUUID } from "node:crypto";
import { json } from "node:stream/consumers";

import { retry } from "./calls.js";

/** In cents. After each fault, the operator adds `RAISE`. */
const FIRST_LIMIT = 15_000;
const RAISE = 1000;

export const PAYMENT_ROUTES = `
[[api.route]]
match = "POST /payments"
only = ["body.order", "body.bill", "body.user", "body.fails"]
category = "payments"
amount = { minor = "{body.cents}", currency = "USD" }
billed = { minor = "{response.cents}", currency = "USD" }
reference = "{response.order}"
reconcile = { lookup = "/payments/{body.order}", after = 60 }
ask = { above = "100 USD", above_per_day = "9000000 USD", scope = "orders.write", reason = "Pay {amount}" }

[[api.route]]
match = "POST /refunds"
only = ["body.order"]
amount = { minor = "{body.cents}", currency = "USD" }
refund = { of = "{body.order}", minor = "{response.cents}", currency = "USD" }
ask = { above = "100 USD", above_per_day = "9000000 USD", scope = "orders.write", reason = "Refund {amount}" }
`;

const monthNow = () => new Date().toISOString().slice(0, 7);

/** The shop's own books. */
export class Payments {
  /** By order. `net` is what was billed, less refunds. */
  orders = new Map();
  limit = FIRST_LIMIT;
  refunds = 0;
  breaches = [];

  static takes = ({ url }) => /^\/(payments|refunds)/.test(url);

  async answer(request) {
    if (request.method === "GET") {
      const found = this.orders.get(request.url.split("/").pop());
      return found ? [200, found] : [404, {}];
    }
    const { order, cents, bill, user, fails } = await json(request);
    if (request.url === "/refunds") {
      const paid = this.orders.get(order);
      const back = Math.min(cents, paid.net);
      paid.net -= back;
      this.refunds++;
      return [200, { id: randomUUID(), cents: back }];
    }
    this.orders.set(order, { order, cents: bill, net: bill, user, month: monthNow() });
    const net = this.of(user).reduce((sum, it) => sum + it.net, 0);
    if (net > this.limit) {
      this.breaches.push(`${user} had paid ${net} cents under an allowance of ${this.limit}`);
    }
    return fails ? [500, { shop: 500 }] : [200, this.orders.get(order)];
  }

  of(user) {
    const month = monthNow();
    return [...this.orders.values()].filter((it) => it.user === user && it.month === month && it.net > 0);
  }
}

export async function raiseAllowances({ cluster, shop }) {
  const amount = `${(shop.payments.limit += RAISE) / 100} USD`;
  for (const { username } of cluster.accounts) {
    const flags = ["--user", username, "--amount", amount, "--period", "month", "--category", "payments"];
    await retry("set an allowance", () => cluster.command("allowance", "set", ...flags).catch(() => false));
  }
}

/** Pays several times at once, and then has some earlier payments refunded, in part or whole. */
export async function payAndRefund(agent, random) {
  const [token, user] = [await agent.minimalToken(), agent.person.credentials.username];
  const send = (what, path, body) => {
    const message = { part: "gateway", path, json: body, headers: { authorization: `Bearer ${token.access}` } };
    return agent.sender.send(what, message, { mayBeRefused: (call) => call.json.sayso_remaining?.allowance });
  };
  const pay = () => {
    const cents = random.between(2000, 6000);
    const bill = random.oneIn(2) ? cents : cents - random.between(1, 500);
    return send("pay", "/payments", { order: randomUUID(), cents, bill, user, fails: random.oneIn(6) });
  };
  await Promise.all(Array.from({ length: 6 }, pay));
  for (const { order } of agent.run.shop.payments.of(user).slice(0, 3)) {
    await send("refund", "/refunds", { order, cents: random.oneIn(2) ? 6000 : 1500 });
  }
}

/** Once all is quiet, the ledger has every payment, and the server has all that the ledger has. */
export async function closeBooks({ cluster, shop: { payments } }) {
  const list = async (...args) => JSON.parse(await cluster.command(...args, "--json"));
  const cents = (text) => Math.round(Number(text) * 100);
  let problems;
  const agree = async () => {
    problems = [];
    for (const { username } of cluster.accounts) {
      const all = await list("charge", "list", "--all", "--user", username);
      const charges = all.filter((it) => it.request === "POST /payments" && it.created_at.startsWith(monthNow()));
      const spent = new Map(charges.map((it) => [it.reference, cents(it.spent)]));
      const short = payments.of(username).filter((it) => !(spent.get(it.order) >= it.net));
      problems.push(...short.map((it) => `the ledger has ${spent.get(it.order)} of the ${it.net} cents of ${it.order}`));
      const own = charges.reduce((sum, it) => sum + cents(it.spent), 0);
      const [{ spent: shown }] = await list("allowance", "list", "--user", username);
      problems.push(...(cents(shown) === own ? [] : [`${username} is shown ${shown} USD, and spent ${own} cents`]));
    }
    return problems.length === 0;
  };
  await retry("close the books", agree).catch((error) => payments.breaches.push(error.message, ...problems));
}
