// Each official MCP client at the URL that the demo prints, on the budget that the shop offers.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { Person, stopAll } from "./support/browser.js";
import { CLIENTS, beginHeld, linkIn, words } from "./support/mcp-clients.js";
import { Program, SAYSO, freePorts, temporaryDirectory } from "./support/programs.js";

let demo, url, person;

before(async () => {
  const [directory, [port]] = [temporaryDirectory(), await freePorts()];
  demo = new Program(SAYSO, ["demo", "--serve", "--dir", directory, "--port", port]);
  [, url] = await demo.until(() => demo.stdout.match(/claude mcp add .* (\S+)\n/));
  const { mcp, users } = JSON.parse(readFileSync(join(directory, "demo.json"), "utf8"));
  assert.equal(mcp, url);
  person = await Person.at(users[0]);
});
after(stopAll);

for (const { name, newest, connect } of CLIENTS) {
  test(`${name} spends, is stopped, goes on after renewal, and books a table`, async (t) => {
    const client = await connect(url, person);
    t.after(client.close);
    assert.equal(client.version, newest);
    const order = (sku, quantity) => client.call("place_order", { sku, quantity });
    assert.match(words(await order("sold-out", 2), true), /sold out/);
    assert.equal(JSON.parse(words(await order("mouse", 3))).total, 75);
    const stopped = words(await order("mouse", 2), true);
    assert.match(stopped, /25.00 USD is left/);
    assert.match(words(await client.call("list_orders", {})), /mouse/);

    await person.open(linkIn(stopped));
    await person.press("Renew");
    await demo.until(async () => !(await order("mouse", 2)).isError);
    assert.match(words(await order("mouse", 3), true), /50.00 USD is left/);

    const booking = { restaurant: "Roma", guests: 2, time: "Friday" };
    const booked = await beginHeld(client, person, "book_table", booking);
    await person.press("Approve");
    const { id } = JSON.parse(words(await booked.result));
    const cancelled = await beginHeld(client, person, "cancel_reservation", { id });
    assert.equal(await person.heading(), "Use the tool “cancel_reservation”");
    await person.press("Approve");
    words(await cancelled.result);
    assert.equal(words(await client.call("list_reservations", {})), "[]");
  });
}
