// The upstream. It keeps its own record of every request that got past the gateway.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as pause } from "node:timers/promises";

import { Payments } from "./payments.js";

/** In USD. An order for `sold-out` is refused, and one for `cable` is taken but answered with 500. */
export const PRICES = { mouse: 25, cable: 10, "sold-out": 50, monitor: 250 };
const ORDER_STATUS = { "sold-out": 409, cable: 500 };

export const ROUTES = `
scope."reservations.write" = { title = "Book tables", description = "Book a table in your name." }
scope."orders.write" = { title = "Place orders", description = "Buy with your saved card." }

[[api.route]]
match = "GET /orders"
safe = true

[[api.route]]
match = "POST /reservations"
ask = { scope = "reservations.write", reason = "Book table {body.table}" }

[[api.route]]
match = "POST /orders"
lookup.product = "/products/{body.sku}"
ask = { above = "200 USD", scope = "orders.write", reason = "Buy {body.sku} for {amount}" }

[api.route.bounded]
type = "transaction_authority"
action = "purchase"
amount = { price = "{product.price}", quantity = "{body.quantity}", currency = "USD" }
facts.domain = "ecommerce"
facts.operation = "ecommerce.purchase"
facts.merchant = "https://shop.example"
facts.category = "accessories"
`;

/** `served` has the `User-Agent` of each request but lookups, and what it was billed. */
export async function openShop(random) {
  const served = [];
  const payments = new Payments();

  async function answer(request) {
    if (request.url.startsWith("/products/")) {
      return [200, { price: PRICES[request.url.split("/").pop()] }];
    }
    if (Payments.takes(request)) {
      const answered = await payments.answer(request);
      await pause(random.between(0, 100));
      return answered;
    }
    const entry = { callId: request.headers["user-agent"], billed: 0 };
    served.push(entry);
    if (request.method === "GET") {
      return [200, []];
    }
    const { sku, quantity } = await json(request);
    const status = ORDER_STATUS[sku] ?? 201;
    entry.billed = sku && status !== 409 ? PRICES[sku] * quantity : 0;
    // So that faults also fall between acting and answering.
    await pause(random.between(0, 100));
    return [status, { shop: status }];
  }

  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    answer(request).then(
      ([status, body]) =>
        response
          .writeHead(status, { "content-type": "application/json" })
          .end(JSON.stringify(body)),
      () => response.destroy(),
    );
  });
  await once(server.unref().listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${server.address().port}`, served, payments };
}
