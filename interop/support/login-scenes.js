// Invitations, the account page, and each way to log in or to confirm a high-risk approval.

import { newDevice } from "./authenticator.js";
import { PASSKEYS_REQUIRED, startNotes } from "./notes.js";
import { Company } from "./provider.js";

const LONG_NAME = "مريم عبد الرحمن 2 of the department of very long names and supplies";
const COMPANY_NAME = "شركة الشرق 2 and the Amalgamated Holdings of the Northern Provinces";
const STAFF = {
  1001: {
    preferred_username: LONG_NAME,
    email: `${"maryam.abdulrahman.".repeat(3)}2@east.example`,
    email_verified: true,
    groups: ["sales", "מנהלים!", "المشتريات 2", "W".repeat(70)],
  },
};

let notes;

async function start(person, login) {
  notes?.stop();
  notes = await startNotes(person.user, { login });
  return newDevice(person);
}

async function atCompany(person) {
  const company = new Company(COMPANY_NAME, STAFF);
  await start(person, (issuer) => company.serve(issuer));
  await person.page.goto(`${notes.issuer}/account`);
  return company;
}

async function addPasskey(person, name) {
  await person.page.getByLabel("Name for the new passkey").fill(name);
  await person.press("Add a passkey");
}

async function withPasskey(person) {
  const device = await start(person);
  await person.open(`${notes.issuer}/account`);
  await addPasskey(person, "הטלפון שלי 2!");
  return device;
}

async function askToErase(person, owner) {
  const erase = await notes.eraserFor(owner);
  await person.open(await erase("Letters").approvalUrl());
}

const SCENES = {
  async invitation(person) {
    await start(person);
    await person.page.goto(await notes.invite(LONG_NAME));
  },
  "invitation-used": (person, demo) => person.page.goto(`${demo.issuer}/invitation?token=0`),
  async "login-passkey-refused"(person) {
    await start(person);
    await person.page.goto(notes.issuer);
    await person.button("Log in with a passkey").click();
    await person.page.getByRole("alert").waitFor();
  },
  async "passkey-required"(person) {
    await start(person, () => PASSKEYS_REQUIRED);
    await person.open(notes.issuer);
  },
  async account(person) {
    const device = await withPasskey(person);
    await device.wipe();
    await addPasskey(person, "W".repeat(60));
    await person.page.getByText("Rename or remove").first().click();
  },
  async "account-locked"(person) {
    await withPasskey(person);
    await person.press("Log out");
    await person.logIn();
    await person.open(`${notes.issuer}/account`);
  },
  async "step-passkey"(person) {
    await withPasskey(person);
    await askToErase(person, person.user.username);
    await person.page.getByText("Use your password instead").click();
  },
  "login-company": atCompany,
  async "login-company-failed"(person) {
    await atCompany(person);
    await person.press(`Log in with ${COMPANY_NAME}`);
    await person.press("Cancel");
  },
  "account-company": async (person) => (await atCompany(person)).logIn(person, "1001"),
  async "step-company"(person) {
    await (await atCompany(person)).logIn(person, "1001");
    await askToErase(person, (await notes.accounts()).find(({ login }) => login.company).username);
  },
};

export const LOGIN_SCENES = Object.fromEntries(
  Object.entries(SCENES).map(([name, scene]) => [name, (demo, person) => scene(person, demo)]),
);
