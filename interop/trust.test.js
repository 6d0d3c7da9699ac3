// A person on a phone with a slow network: what they read is true, and a second tap does no harm.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, afterEach, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { PHONE, Person, stopAll } from "./support/browser.js";
import { setLimit } from "./support/home-scenes.js";
import { CONTENT_ROUTES, approvedWork, edit, fillAllowance } from "./support/money-scenes.js";
import { computers, startShop } from "./support/shop.js";

const USER = { username: "alice", password: "a long password" };
const WITH_BUDGET = { page: "docs/guides/budgets.md#Beyond the budget" };

let shop, person, page;

async function begin(options = { more: CONTENT_ROUTES }, browser = {}) {
  shop = await startShop(USER, options);
  person = await Person.at(USER, { ...PHONE, ...browser });
  page = person.page;
}
afterEach(async () => {
  await page.close();
  shop.stop();
});
after(stopAll);

const text = () => page.getByRole("main").innerText();
const see = (words) => page.getByText(words).first().waitFor();
const follow = (name) => person.loading(() => page.getByRole("link", { name }).first().click());

/** Twice on one spot, whatever is there by then. */
async function doubleTap(button, gapMs = 200) {
  const session = await page.context().newCDPSession(page);
  const conditions = { offline: false, latency: 250, downloadThroughput: -1, uploadThroughput: -1 };
  await session.send("Network.enable");
  await session.send("Network.emulateNetworkConditions", conditions);
  await button.click({ trial: true });
  const { x, y, width, height } = await button.boundingBox();
  await person.loading(async () => {
    const first = page.mouse.click(x + width / 2, y + height / 2);
    await sleep(gapMs);
    await Promise.all([first, page.mouse.click(x + width / 2, y + height / 2)]);
  });
  await sleep(1000);
  await session.detach();
}

for (const javaScriptEnabled of [true, false]) {
  const how = javaScriptEnabled ? "" : ", without JavaScript";

  test(`a double tap on Stop leaves the agent stopped${how}`, async () => {
    await begin(undefined, { javaScriptEnabled });
    await person.open(shop.issuer);
    await doubleTap(person.button("Stop"));
    await person.open(shop.issuer);
    assert.ok(await person.button("Resume").isVisible());
  });

  test(`a double tap on Approve decides one of two requests${how}`, async () => {
    await begin(undefined, { javaScriptEnabled });
    const [first, second] = [await shop.askForWork(computers(10)), await shop.askForWork(computers(20))];
    await person.open(first.approvalUrl());
    await doubleTap(person.button("Approve"));
    assert.ok((await first.collect()).access_token);
    assert.equal((await second.collect()).error, "interaction_pending");
  });

  test(`a double tap on a consent returns to the client${how}`, async () => {
    await begin(WITH_BUDGET, { javaScriptEnabled });
    for (const [button, parameter] of [["Deny", "error"], ["Approve", "code"]]) {
      await person.open(`${shop.consentUrl}&state=${button}`);
      await doubleTap(person.button(button));
      assert.ok(page.url().startsWith(shop.callback) && new URL(page.url()).searchParams.has(parameter), page.url());
    }
  });

  test(`a double tap on Save makes one limit${how}`, async () => {
    await begin(undefined, { javaScriptEnabled });
    await setLimit(shop, person, "５０");
    await doubleTap(person.button("Save limit"));
    await person.open(shop.issuer);
    assert.equal((await text()).match(/50\.00 USD/g).length, 1);
  });
}

test("a double tap on Disconnect ends one connection of two", async () => {
  await begin();
  await shop.connect(person);
  const other = new URL(shop.consentUrl);
  other.searchParams.set("client_id", (await shop.addAgent("Other", "--redirect-uri", shop.callback)).client_id);
  await person.decide({ approvalUrl: () => other.href }, "Approve");
  await person.open(shop.issuer);
  await doubleTap(person.button("Disconnect").first());
  await person.open(shop.issuer);
  assert.equal(await person.button("Disconnect").count(), 1);
});

test("a tap just after a live update moved the buttons withdraws nothing", async () => {
  await begin();
  await approvedWork(shop, person, 100);
  await person.open(shop.issuer);
  const isIgnored = page.evaluate(`new Promise((resolve) => {
    addEventListener("sayso:looked", () => {
      const tap = new MouseEvent("click", { bubbles: true, cancelable: true });
      if (document.querySelector("#to-decide")) resolve(!document.querySelector("[value=withdraw]").dispatchEvent(tap));
    });
  })`);
  await shop.askForWork(computers(200));
  assert.ok(await isIgnored);
  await see("nothing was done");
});

test("the queue takes one tap for each request, and counts down", async () => {
  await begin();
  const requests = [];
  for (let budget = 1; budget <= 10; budget++) {
    requests.push(await shop.askForWork(computers(budget)));
  }
  await person.open(requests[0].approvalUrl());
  for (let left = 9; left >= 0; left--) {
    assert.equal(await page.getByText(`${left} more waiting`).count(), Math.min(left, 1));
    await person.press("Approve");
  }
  for (const request of requests) {
    assert.ok((await request.collect()).access_token);
  }
});

test("a person gives less, and denies with a note, without JavaScript", async () => {
  await begin(undefined, { javaScriptEnabled: false });
  const request = await shop.askForWork(computers(1000));
  await person.open(request.approvalUrl());
  await follow("Give less");
  await page.getByLabel("Up to").fill("100");
  await person.press("Review");
  await person.press("Approve");
  const work = await request.collect();
  assert.deepEqual([(await shop.buy(work, "keyboard")).status, (await shop.buy(work, "mouse")).status], [403, 201]);

  const second = await shop.askForWork(computers(900));
  await person.open(second.approvalUrl());
  await page.getByText("Say why not").click();
  await page.getByLabel("A note").fill("Ask me on Monday");
  await person.press("Deny");
  assert.equal((await second.collect()).sayso_note, "Ask me on Monday");
});

test("the decision is in reach at the top of a long diff, and the exact value is one tap away", async () => {
  await begin();
  await person.open(await shop.askForStep("/files", edit(150)));
  assert.ok((await page.evaluate("document.documentElement.scrollHeight")) > 2 * PHONE.viewport.height);
  const { y, height } = await person.button("Deny").boundingBox();
  assert.ok(y + height <= PHONE.viewport.height);
  await page.getByText("The exact value").first().click();
  await page.locator("details[open] code", { hasText: "retries_0 = 0" }).first().waitFor();
});

test("activity says what was bought and what is left, and is searched and exported", async () => {
  await begin();
  await fillAllowance(shop, person, "200");
  await person.press("Save allowance");
  const work = await approvedWork(shop, person, 1000);
  await shop.buy(work, "mouse");
  await shop.buy(work, "keyboard");
  await shop.shows(person, `${shop.issuer}/activity`, "55.00 USD");
  await page.getByRole("searchbox").fill("mouse");
  await person.loading(() => page.getByRole("searchbox").press("Enter"));
  assert.equal(await page.locator(".deeds li").count(), 1);
  const [download] = await Promise.all([page.waitForEvent("download"), page.locator("a[href*='.csv']").click()]);
  const rows = readFileSync(await download.path(), "utf8").trim().split("\n");
  assert.equal(rows.length, 2);
  assert.match(rows[1], /25\.00/);
});

test("a changed budget is never hidden behind its old summary", async () => {
  await begin(WITH_BUDGET);
  await person.open(shop.consentUrl);
  const before = await page.locator(".suggestion strong").innerText();
  await page.getByText("Change this budget").click();
  await page.getByLabel("Up to").first().fill("7");
  await page.locator("details.editor").evaluate((editor) => editor.removeAttribute("open"));
  await page.getByLabel("Up to").first().waitFor();
  assert.ok(!(await text()).includes(before));
  await person.press("Approve");
  await person.open(shop.consentUrl);
  assert.match(await text(), /It has a budget already.*7\.00 USD/s);
});

test("a limit lists what it will end, and then what it has ended", async () => {
  await begin();
  await approvedWork(shop, person, 1000);
  await setLimit(shop, person, "50");
  await person.press("Save limit");
  await see("This limit will end");
  await person.press("Save and end them");
  assert.match(await text(), /This limit has ended one work.*1,000\.00 USD/s);
});

test("what was saved after the session had ended is offered again", async () => {
  await begin();
  await setLimit(shop, person, "50");
  await person.loseSession();
  await person.press("Save limit");
  await person.logIn();
  await person.loading(() => page.getByRole("main").getByRole("button").click());
  assert.match(await text(), /50\.00 USD/);
});

test("offline, the home page does not say that nothing is waiting", async () => {
  await begin();
  await person.open(shop.issuer);
  await page.context().setOffline(true);
  await page.locator("#offline").waitFor();
  assert.ok(!(await page.getByText("Nothing needs your say-so").isVisible()));
  await shop.askForWork(computers(10));
  await page.context().setOffline(false);
  await see("10.00 USD");
  assert.ok(!(await page.locator("#offline").isVisible()));
});

test("live updates go on after a navigation that was cancelled", async () => {
  await begin();
  await person.open(shop.issuer);
  await page.route("**/activity", (route) => route.fulfill({ status: 204 }));
  await page.getByRole("link", { name: "Activity" }).click({ noWaitAfter: true });
  await shop.askForWork(computers(10));
  await shop.until(() => page.evaluate("document.body.innerText.includes('10.00 USD')"));
});

test("Back after a decision shows the decision, and a lost password has help", async () => {
  await begin();
  await person.decide(await shop.askForWork(computers(10)), "Deny");
  await person.open(shop.issuer);
  await page.goBack();
  await page.goBack();
  await page.getByRole("status").getByText("Denied").waitFor();
  await person.press("Log out");
  assert.match(await text(), /lost/i);
});
