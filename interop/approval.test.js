// A person decides, in Chromium.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { DESKTOP, PHONE, Person, stopAll } from "./support/browser.js";
import { SHORTEST_TIMEOUT, startDemo } from "./support/demo.js";

let demo, person;

before(async () => {
  demo = await startDemo();
  person = await Person.at(demo.user);
});
after(stopAll);

async function isBooked(restaurant) {
  const reservations = await demo.send("GET", "/reservations").json();
  return reservations.some((reservation) => reservation.restaurant === restaurant);
}

async function assertApproved(approver, booking, restaurant) {
  assert.match(await approver.outcome(), /^Approved/);
  await booking.output();
  assert.equal(await isBooked(restaurant), true);
}

test("a wrong password is announced, and the right one leads on to the approval", async () => {
  const newcomer = await Person.at(demo.user);
  await newcomer.page.goto(await demo.book().approvalUrl());
  await newcomer.logIn("not the password");
  assert.match(await newcomer.page.getByRole("alert").innerText(), /password/);
  await newcomer.logIn();
  assert.equal(await newcomer.heading(), "Book a table for “4” at “Luigi's” on “Friday 19:30”");
});

test("a phone shows who, what, where, the time left and both buttons without scrolling", async () => {
  await person.open(await demo.book().approvalUrl());
  const { page } = person;
  const essentials = [
    page.getByText("Concierge", { exact: true }),
    page.getByRole("heading", { level: 1 }),
    page.getByText("Corner Shop", { exact: true }),
    page.getByRole("timer"),
    person.button("Approve"),
    person.button("Deny"),
  ];
  for (const essential of essentials) {
    const { y, height } = await essential.boundingBox();
    assert.ok(y >= 0 && y + height <= PHONE.viewport.height, `${essential} is off the screen`);
  }
});

test("approving lets the agent's request through", async () => {
  const booking = demo.book({ restaurant: "Yes Please" });
  await person.decide(booking, "Approve");
  await assertApproved(person, booking, "Yes Please");
});

test("denying stops it, and the agent is told", async () => {
  const booking = demo.book({ restaurant: "No Thanks" });
  await person.decide(booking, "Deny");
  assert.match(await person.outcome(), /^Denied/);
  await assert.rejects(booking.output(), /was denied/);
  assert.equal(await isBooked("No Thanks"), false);
});

test("a request that nobody decides ends as expired, with no buttons left", async () => {
  const booking = demo.book({ restaurant: "Too Late" }, SHORTEST_TIMEOUT);
  await person.open(await booking.approvalUrl());
  assert.match(await person.outcome(), /^Expired/);
  assert.equal(await person.button("Approve").count(), 0);
  await assert.rejects(booking.output(), /nobody approved the request in time/);
});

test("the countdown follows the clock, and warns near the end", async () => {
  const watcher = await Person.at(demo.user);
  await watcher.page.clock.install();
  await watcher.open(await demo.book({}, 300).approvalUrl());
  const urgent = watcher.page.locator("[role=timer].urgent");
  assert.equal(await urgent.count(), 0);
  const seconds = await watcher.page.getByRole("timer").getAttribute("data-seconds");
  await watcher.page.clock.fastForward((seconds - 29) * 1000);
  assert.match(await urgent.innerText(), /^0:[0-3]\d\s+left$/);
});

test("the time left stays in view at the foot of a long request", async () => {
  await person.open(await demo.book({ note: "By the window. ".repeat(60) }).approvalUrl());
  await person.button("Approve").scrollIntoViewIfNeeded();
  assert.ok((await person.page.evaluate("scrollY")) > 100);
  assert.ok((await person.page.getByRole("timer").boundingBox()).y >= 0);
});

test("the home page leads to a waiting request, and shows its time left", async () => {
  const url = await demo.book({ restaurant: "Listed" }).approvalUrl();
  await person.open(demo.issuer);
  const link = person.page.getByRole("link", { name: "Listed" });
  assert.match(await link.getByRole("timer").innerText(), /\d:\d\d\s+left/);
  await person.loading(() => link.click());
  assert.equal(person.page.url(), url);
});

test("the keyboard alone logs in and approves", async () => {
  await demo.book({ restaurant: "Next in Line" }).approvalUrl();
  const booking = demo.book({ restaurant: "Keys Only" });
  const typist = await Person.at(demo.user, DESKTOP);
  const { keyboard } = typist.page;
  const focused = typist.page.locator(":focus-visible");
  await typist.page.goto(await booking.approvalUrl());
  await focused.waitFor();
  await keyboard.type(demo.user.username);
  await keyboard.press("Tab");
  await keyboard.type(demo.user.password);
  await typist.loading(() => keyboard.press("Enter"));

  assert.equal(await focused.count(), 0, "a second Enter must not decide anything");
  for (const stop of [/^Sayso$/, /more waiting$/, /^Say why not$/, /^Approve$/]) {
    await keyboard.press("Tab");
    assert.match(await focused.innerText(), stop);
  }
  await typist.loading(() => keyboard.press("Enter"));
  await assertApproved(typist, booking, "Keys Only");
});

test("logging in and approving work with JavaScript off", async () => {
  const booking = demo.book({ restaurant: "No Script" });
  const purist = await Person.at(demo.user, { ...PHONE, javaScriptEnabled: false });
  await purist.open(await booking.approvalUrl());
  assert.match(await purist.page.getByRole("timer").innerText(), /\d:\d\d\s+left/);
  await purist.press("Approve");
  await assertApproved(purist, booking, "No Script");
});

test("high risk takes the password to approve, but not to deny", async () => {
  const cancel = async (restaurant) => {
    const booking = demo.book({ restaurant });
    await person.decide(booking, "Approve");
    return demo.send("DELETE", `/reservations/${(await booking.json()).id}`);
  };
  await person.decide(await cancel("Kept"), "Deny");
  assert.match(await person.outcome(), /^Denied/);

  const cancelling = await cancel("Given Up");
  await person.open(await cancelling.approvalUrl());
  await person.page.getByLabel("password").fill("not the password");
  await person.press("Approve");
  assert.match(await person.page.getByRole("alert").innerText(), /not right/);
  await person.page.getByLabel("password").fill(demo.user.password);
  await person.press("Approve");
  await cancelling.output();
  assert.deepEqual([await isBooked("Kept"), await isBooked("Given Up")], [true, false]);
});
