// A person approves a work and withdraws it, in Chromium, behind the manual's bounded route.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { PHONE, Person, stopAll } from "./support/browser.js";
import { computers, startShop } from "./support/shop.js";

const USER = { username: "alice", password: "a long enough password" };

after(stopAll);

test("one approval lets the agent buy, until the person withdraws the work", async () => {
  const shop = await startShop(USER);
  const person = await Person.at(USER, { ...PHONE, timezoneId: "UTC" });
  const { page } = person;

  const request = await shop.askForWork(computers());
  await person.open(request.approvalUrl());
  const headline = /^May spend up to 1,000\.00 USD in total, on computers, until \w+day 18:00/;
  assert.match(await person.heading(), headline);
  const { y, height } = await page.getByText("Any merchant is allowed.").boundingBox();
  assert.ok(y + height <= PHONE.viewport.height, "what is left open is off the first screen");
  await person.press("Approve");

  const work = await request.collect();
  assert.equal((await shop.buy(work, "keyboard")).status, 201);
  await shop.shows(person, shop.issuer, "120.00 USD used of 1,000.00 USD");
  await person.loading(() => page.getByRole("link", { name: "May spend" }).click());
  await person.press("Withdraw now");
  assert.match(await person.outcome(), /^Withdrawn/);

  // The ending is pushed to the gateway. A laptop is over budget, so asking for one orders nothing.
  await shop.until(async () => (await (await shop.buy(work, "laptop")).json()).sayso_ended);
  const refusal = await shop.buy(work, "keyboard");
  assert.equal(refusal.status, 403);
  assert.equal((await refusal.json()).sayso_ended, "withdrawn");
  assert.equal(shop.orders.length, 1);
});
