// The home page in Chromium: live updates, withdrawing, limits, stopping and installing.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { PHONE, Person, stopAll } from "./support/browser.js";
import { MANAGER, setLimit, startCompany } from "./support/home-scenes.js";
import { computers } from "./support/shop.js";

const USER = { username: "alice", password: "a long enough password" };

let shop, person, manager, purist;

before(async () => {
  shop = await startCompany(USER);
  person = await Person.at(USER);
  manager = await Person.at(MANAGER);
  purist = await Person.at(USER, { ...PHONE, javaScriptEnabled: false });
});
after(stopAll);

const listed = ({ page }, text) => page.getByRole("listitem").filter({ hasText: text });

async function approvedWork(budget) {
  const request = await shop.askForWork(computers(budget));
  await purist.decide(request, "Approve");
  return request.collect();
}

test("a request appears and goes by itself, is announced, and takes no focus", async () => {
  await person.open(shop.issuer);
  await person.button("Stop all my agents").focus();
  const request = await shop.askForWork(computers(111));
  await listed(person, "111.00 USD").waitFor();
  const announced = await person.page.locator("#announcer[aria-live=polite]").textContent();
  assert.match(announced, /^Shopper is asking: May spend up to 111/);
  assert.equal(await person.page.title(), "(1) Home · Sayso");
  await purist.decide(request, "Deny");
  await person.page.getByText("Nothing needs your say-so").waitFor();
  assert.equal(await person.page.locator(":focus").innerText(), "Stop all");
});

test("a manager sees whose request it is, and the waiting page follows the decision", async () => {
  await manager.open(shop.issuer);
  await person.open((await shop.askForWork(computers(5000))).approvalUrl());
  assert.match(await person.outcome(), /^Waiting for the group managers/);
  await manager.loading(() => listed(manager, "for alice").click());
  await manager.press("Approve");
  await person.page.getByRole("status").getByText("Approved by").waitFor();
  assert.equal(await person.button("Deny").count(), 0);
});

test("a work's spending and tasks stay up to date, until it is withdrawn", async () => {
  await person.open(shop.issuer);
  const work = await approvedWork(600);
  const task = await shop.startTask(work, work.authorization_details[0]);
  const item = listed(person, "600.00 USD").first();
  await item.getByText("Latest tasks").click();
  assert.equal((await shop.buy(task, "keyboard")).status, 201);
  await item.getByRole("listitem").getByText("120.00 USD used of").waitFor();
  assert.equal(await item.locator("progress").first().getAttribute("value"), "20");
  assert.match(await item.innerText(), /[23] days left/);
  // A tap is ignored while the button that an update has moved settles.
  await sleep(1000);
  await person.press("Withdraw");
  await shop.until(async () => (await (await shop.buy(task, "laptop")).json()).sayso_ended);
  assert.equal((await shop.buy(task, "keyboard")).status, 403);
});

test("a limit is set, corrected, changed and removed with JavaScript off", async () => {
  const { page } = purist;
  await setLimit(shop, purist, "lots");
  await page.getByLabel("Categories").fill("computers\nbooks");
  await page.getByLabel("End", { exact: true }).fill("2040-01-08T18:00");
  await page.getByLabel("Start", { exact: true }).fill("2020-01-08T18:00");
  await purist.press("Save limit");
  assert.equal(await page.locator("[aria-invalid]:focus").inputValue(), "lots");
  await page.getByLabel("Up to").fill("300");
  await purist.press("Save limit");
  await assert.rejects(shop.askForWork(computers(301)), /at most 300.00 USD/);

  await purist.loading(() => page.getByRole("link", { name: "Change" }).click());
  await page.getByLabel("Up to").fill("250");
  await purist.press("Save limit");
  assert.match(await listed(purist, "250.00 USD").textContent(), /“computers”.*“books”.*2040/s);
  await purist.press("Remove");
  await shop.askForWork(computers(301));
});

test("one button stops the agent, until its owner resumes it", async () => {
  const work = await approvedWork(700);
  await person.open(shop.issuer);
  await person.press("Stop all my agents");
  assert.match(await person.outcome(), /^All stopped/);
  await shop.until(async () => (await (await shop.buy(work, "laptop")).json()).sayso_ended);
  await assert.rejects(shop.askForWork(computers(5)), /stopped/);
  await person.press("Resume");
  await shop.askForWork(computers(5));
});

test("Chromium reads the manifest, and each icon loads", async () => {
  await person.open(shop.issuer);
  const devtools = await person.page.context().newCDPSession(person.page);
  const { errors, manifest } = await devtools.send("Page.getAppManifest");
  assert.deepEqual([errors, manifest.startUrl], [[], `${shop.issuer}/`]);
  assert.equal(manifest.icons.length, 3);
  for (const { url, type } of manifest.icons) {
    assert.equal((await fetch(url)).headers.get("content-type"), type);
  }
});

test("logging out takes the person's other tabs to the login page", async () => {
  await person.open(shop.issuer);
  await person.loseSession();
  await person.page.getByLabel("User name").waitFor();
  assert.match(person.page.url(), /\/login/);
});
