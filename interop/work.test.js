// A person approves a work and withdraws it, in Chromium, behind the manual's bounded route.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { PHONE, Person, stopAll } from "./support/browser.js";
import { Program, ROOT, SAYSO, temporaryDirectory } from "./support/programs.js";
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

test("the manual's commands spend a default budget, and hear that it was withdrawn", async () => {
  const manual = readFileSync(join(ROOT, "docs/guides/budgets.md"), "utf8");
  const [, more, script] = manual.match(/```toml(\n\[api\.default_work\].*?)```.*?```sh\n(.*?)\n```/s);
  const shop = await startShop(USER, { more });
  const env = { HOME: temporaryDirectory(), SAYSO_NO_BROWSER: "1", SAYSO };
  const run = (line) => new Program("sh", ["-c", line.replace(/^sayso/, 'exec "$SAYSO"')], { env });
  const [logIn, call] = script.replaceAll("http://127.0.0.1:8401", shop.resource).split("\n");
  const person = await Person.at(USER, { ...PHONE, javaScriptEnabled: false });
  const { page } = person;

  const login = run(logIn);
  await person.open((await login.until(() => login.stderr.match(/ at (http\S+)\n/)))[1]);
  assert.equal(await person.heading(), "Connect to your account, with a budget");
  const { y, height } = await page.getByText("May spend up to 1,000.00 USD").boundingBox();
  assert.ok(y + height <= PHONE.viewport.height, "the amount is off the first screen");
  await page.getByLabel("Also give it a budget").uncheck();
  assert.equal(await person.heading(), "Connect to your account");
  await page.getByLabel("Also give it a budget").check();
  await person.press("Approve");
  await login.output();
  await run(call).output();
  assert.equal(shop.orders.length, 1);

  await shop.shows(person, shop.issuer, "50.00 USD used of 1,000.00 USD");
  await person.press("Withdraw");
  // The ending is pushed to the gateway. 100 mice are over budget, so they order nothing meanwhile.
  const refused = await shop.until(async () => {
    const attempt = run(call.replace('"quantity": 2', '"quantity": 100'));
    await attempt.ended;
    return attempt.stderr.includes("the person withdrew your budget") && attempt;
  });
  assert.equal(refused.child.exitCode, 5);
  assert.ok(refused.stderr.trimEnd().endsWith("unless they bring it up"), refused.stderr);
  assert.equal(shop.orders.length, 1);
});
