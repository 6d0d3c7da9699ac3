// Company login against `oidc-provider`, in Chromium.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { PHONE, Person, stopAll } from "./support/browser.js";
import { startNotes } from "./support/notes.js";
import { Company } from "./support/provider.js";

const LOCAL = { username: "alice", password: "a long password" };

const company = new Company("Acme", {});
let notes;

before(async () => {
  const login = (issuer) => company.serve(issuer);
  notes = await startNotes(LOCAL, { login, policy: "examples/policy.cedar" });
});
after(stopAll);

async function accountsOf(subject) {
  return (await notes.accounts()).filter(({ login }) => login.company_subject === subject);
}

/** Somebody new at the company, who has logged in once. */
async function hire(subject, claims, options) {
  company.staff[subject] = claims;
  const person = await Person.at(undefined, options);
  await person.page.goto(notes.issuer);
  await company.logIn(person, subject);
  const [account] = await accountsOf(subject);
  return { person, account };
}

/** The provider remembers the browser, and so asks nothing. */
async function logInAnew(person) {
  await person.press("Log out");
  await person.press("Log in with Acme");
}

const alert = (person) => person.page.getByRole("alert").innerText();

test("under the manual's `allow`, only the company's own people get an account", async () => {
  const staff = {
    1: { email: "dana@acme.example", email_verified: true },
    2: { email: "eve@acme.example", email_verified: false, groups: ["guests"] },
  };
  const strict = new Company("Acme", staff);
  const site = await startNotes(LOCAL, { login: (issuer) => strict.serve(issuer, true) });
  const [dana, eve] = [await Person.at(), await Person.at()];
  await dana.page.goto(site.issuer);
  await strict.logIn(dana, "1");
  await eve.page.goto(site.issuer);
  await strict.logIn(eve, "2");
  assert.match(await alert(eve), /has no access here/);
  const subjects = (await site.accounts()).map(({ login }) => login.company_subject);
  assert.deepEqual(subjects.filter(Boolean), ["1"]);
});

test("a first login makes an account from the provider's claims, with no JavaScript", async () => {
  const email = "dana@acme.example";
  const claims = { preferred_username: "Dana", email, email_verified: true, groups: ["sales"] };
  const { person, account } = await hire("1001", claims, { ...PHONE, javaScriptEnabled: false });
  assert.equal(person.page.url(), `${notes.issuer}/`);
  assert.match(account.username, /^dana#[0-9a-f]{8}$/);
  assert.deepEqual([account.email, account.groups], [email, ["sales"]]);
  assert.equal(account.login.company, company.issuer);
  assert.equal(company.requests.at(-1).code_challenge_method, "S256");

  await person.open(`${notes.issuer}/account`);
  assert.match(await person.page.getByRole("main").innerText(), /sales\s+You log in with Acme/);
  assert.equal(await person.button("Add a passkey").count(), 0);
});

test("the subject decides whose account it is, and not the name", async () => {
  const { person, account } = await hire("1002", { preferred_username: "erin" });
  company.staff["1002"].preferred_username = "erin.married";
  await logInAnew(person);
  assert.deepEqual((await accountsOf("1002")).map(({ sub }) => sub), [account.sub]);

  const { account: namesake } = await hire("1003", { preferred_username: LOCAL.username });
  const local = (await notes.accounts()).find(({ username }) => username === LOCAL.username);
  assert.notEqual(namesake.sub, local.sub);
});

test("policy sees the groups of the latest login", async () => {
  const { person, account } = await hire("1004", { groups: ["interns"] });
  const erase = await notes.eraserFor(account.username);
  await assert.rejects(erase("as-intern").output(), /the request was denied/);

  company.staff["1004"].groups = ["sales"];
  await logInAnew(person);
  await person.open(await erase("as-staff").approvalUrl());
  assert.equal(await person.heading(), "Erase the folder “as-staff”");
});

test("high risk goes back to the provider, and that login serves one request", async () => {
  const { person, account } = await hire("1005", {});
  const erase = await notes.eraserFor(account.username);
  const [first, second] = [erase("first"), erase("second")];
  await person.open(await first.approvalUrl());
  assert.equal(await person.button("Approve").count(), 0);
  await person.press("Log in again");
  assert.equal(await person.heading(), "Staff login");
  const { prompt, max_age: maxAge } = company.requests.at(-1);
  assert.deepEqual([prompt, maxAge], ["login", "0"]);

  await company.identify(person, "1005");
  await person.press("Approve");
  await first.output();
  assert.deepEqual(notes.erased, ["first"]);
  const authentication = await notes.authentication(account.username);
  assert.deepEqual(authentication, { method: "company", fresh: true });

  await person.open(await second.approvalUrl());
  assert.equal(await person.button("Approve").count(), 0);
  await person.press("Deny");
  assert.match(await person.outcome(), /^Denied/);
});

test("cancelling at the provider confirms nothing, and leads back to the request", async () => {
  const { person, account } = await hire("1006", {});
  const erase = await notes.eraserFor(account.username);
  await person.decide(erase("kept"), "Log in again");
  await person.press("Cancel");
  assert.match(await alert(person), /^Acme did not log you in: “access_denied”/);
  await person.loading(() => person.page.getByRole("link", { name: "Go back" }).click());
  assert.equal(await person.heading(), "Erase the folder “kept”");
  assert.equal(await person.button("Approve").count(), 0);
});

test("a disabled person is refused, though the provider still knows them", async () => {
  const { person, account } = await hire("1007", {});
  await person.press("Log out");
  await notes.sayso(["user", "disable", account.username]).output();
  await person.press("Log in with Acme");
  assert.equal(await alert(person), "Your account here is disabled.");
});
