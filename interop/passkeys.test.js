// Passkeys in Chromium, with its virtual authenticator.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { newDevice } from "./support/authenticator.js";
import { Person, stopAll } from "./support/browser.js";
import { PASSKEYS_REQUIRED, startNotes } from "./support/notes.js";

const ALICE = { username: "alice", password: "a long password" };

let notes;

before(async () => {
  notes = await startNotes(ALICE);
});
after(stopAll);

/** Somebody new, who has answered their invitation with a passkey. */
async function enrol(username) {
  const person = await Person.at({ username });
  const [device, link] = [await newDevice(person), await notes.invite(username)];
  await person.page.goto(link);
  await person.page.getByLabel("Name for the new passkey").fill("Phone");
  await person.press("Add a passkey");
  return { person, device, link };
}

const alert = (person) => person.page.getByRole("alert").innerText();
const footer = (person) => person.page.getByRole("contentinfo").innerText();
const uses = async (device) => (await device.passkeys())[0].signCount;

test("an invitation makes one passkey, which then logs in with no user name", async () => {
  const { person, device, link } = await enrol("bob");
  assert.match(await footer(person), /Logged in as bob/);
  const made = (await device.passkeys()).map((it) => [it.rpId, it.isResidentCredential]);
  assert.deepEqual(made, [["localhost", true]]);

  await person.press("Log out");
  await person.press("Log in with a passkey");
  assert.match(await footer(person), /Logged in as bob/);
  await person.page.goto(link);
  assert.equal(await person.heading(), "This link does not work");
});

test("a person adds a passkey to their password, renames it and removes it", async () => {
  const person = await Person.at(ALICE);
  const { page } = person;
  await newDevice(person);
  await person.open(notes.issuer);
  await person.loading(() => page.getByRole("link", { name: "Profile" }).click());
  assert.equal(await person.button("Add a passkey").count(), 0);
  await page.getByLabel("Your password").fill(ALICE.password);
  await person.press("Confirm");
  await person.press("Add a passkey");
  assert.equal(await person.outcome(), "The passkey is added.");
  await person.button("Add a passkey").click();
  assert.match(await alert(person), /already has a passkey/);

  await page.getByText("Rename or remove").click();
  await page.getByLabel("Name", { exact: true }).fill("<b>Laptop</b>");
  await person.press("Rename");
  assert.match(await page.getByRole("listitem").innerText(), /^<b>Laptop<\/b>/);
  await page.getByText("Rename or remove").click();
  await person.press("Remove");
  await person.press("Log out");
  await person.press("Log in with a passkey");
  assert.equal(await alert(person), "That passkey is not accepted here.");
});

test("each high-risk approval takes the passkey again, and its record says so", async () => {
  const { person, device } = await enrol("carol");
  const erase = await notes.eraserFor("carol");
  for (const folder of ["drafts", "letters"]) {
    const [request, earlier] = [erase(folder), await uses(device)];
    await person.decide(request, "Approve");
    await request.output();
    assert.equal(notes.erased.at(-1), folder);
    assert.equal(await uses(device), earlier + 1);
  }
  assert.deepEqual(await notes.authentication("carol"), { method: "passkey", fresh: true });
});

test("a passkey that was used for one request does not approve another", async () => {
  const { person } = await enrol("dave");
  const erase = await notes.eraserFor("dave");
  const other = await erase("other").approvalUrl();
  await person.open(await erase("shown").approvalUrl());
  await person.button("Approve").evaluate(({ form }, url) => (form.action = url), other);
  await person.press("Approve");
  assert.equal(await person.heading(), "Erase the folder “other”");
  assert.match(await alert(person), /was not for this page/);
  assert.equal(await person.page.getByRole("timer").isVisible(), true);
});

test("without its owner a device approves nothing, and the page stays live", async () => {
  const { person, device } = await enrol("erin");
  const erase = await notes.eraserFor("erin");
  const url = await erase("diary").approvalUrl();
  await person.open(url);
  await device.recognizesOwner(false);
  await person.button("Approve").click();
  assert.equal(await alert(person), "No passkey was used. Try again.");

  const elsewhere = await Person.at(person.user, {
    storageState: await person.page.context().storageState(),
  });
  await elsewhere.open(url);
  await elsewhere.press("Deny");
  assert.match(await person.outcome(), /^Denied/);
});

test("where passkeys are required, a password leads only to making the first", async () => {
  const strict = await startNotes(ALICE, { login: () => PASSKEYS_REQUIRED });
  const request = (await strict.eraserFor("alice"))("archive");
  const person = await Person.at(ALICE);
  await newDevice(person);
  await person.open(await request.approvalUrl());
  assert.equal(await person.heading(), "Add a passkey to go on");
  await person.press("Add a passkey");
  assert.equal(await person.heading(), "Erase the folder “archive”");
  assert.equal(await person.page.getByLabel("password").count(), 0);
  await person.press("Approve");
  await request.output();
  assert.deepEqual(strict.erased, ["archive"]);

  await person.press("Log out");
  await person.logIn();
  assert.match(await alert(person), /^Use your passkey/);
  await person.page.goto(await strict.invite("frank"));
  assert.equal(await person.button("Add a passkey").count(), 1);
  assert.equal(await person.page.getByLabel("password").count(), 0);
});
