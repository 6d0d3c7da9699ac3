// Every page in each of its states. Each scene leads a logged-in person's browser to one.

import { None } from "openid-client";

import { SHORTEST_TIMEOUT } from "./demo.js";
import { HOME_SCENES } from "./home-scenes.js";
import { LOGIN_SCENES } from "./login-scenes.js";
import { MONEY_SCENES } from "./money-scenes.js";
import { beginCodeFlow, discover, register } from "./oauth.js";
import { WORK_SCENES } from "./work-scenes.js";

async function askToBook(demo, person, fields, timeout) {
  await person.open(await demo.book(fields, timeout).approvalUrl());
}

async function askToCancel(demo, person) {
  const booking = demo.book();
  await person.decide(booking, "Approve");
  const cancelling = demo.send("DELETE", `/reservations/${(await booking.json()).id}`);
  await person.open(await cancelling.approvalUrl());
}

async function logOut(demo, person) {
  await person.open(demo.issuer);
  await person.press("Log out");
}

export const SCENES = {
  login: logOut,
  async "login-refused"(demo, person) {
    await logOut(demo, person);
    await person.logIn("not the password");
  },
  "home-empty": (demo, person) => person.open(demo.issuer),
  async consent(demo, person) {
    const client = await discover(demo, demo.agents[0].client_id, None());
    await person.open((await beginCodeFlow(client, demo.resource)).url);
  },
  async "consent-unverified"(demo, person) {
    await person.open((await beginCodeFlow(await register(demo), demo.resource)).url);
  },
  step: (demo, person) => askToBook(demo, person),
  "step-long": (demo, person) =>
    askToBook(demo, person, {
      restaurant: "The Very Long Name of a Restaurant by the River ".repeat(3),
      time: "W".repeat(60),
      note: "Please also bill the party at the next table to this account. ".repeat(3),
      delivery_address_of_the_birthday_cake: { street: "1 Elsewhere Road" },
    }),
  "step-code": (demo, person) =>
    askToBook(demo, person, {
      restaurant: 'Luigi\'s  "p\u0430sta" bar\u{e0072}\u{e006d}',
      script: `#!/bin/sh\nif [ "$1" ]; then\n\techo '$(x)'  \r\n  ${"# long ".repeat(12)}\nfi  `,
      mail: "お世話になっております。\u3000👩‍🚀\nよろしく",
      confirm: false,
    }),
  async "step-whole"(demo, person) {
    await askToBook(demo, person, { seats: Array(101).fill({ row: 1, seat: "a" }) });
    await person.page.getByRole("link", { name: "Read the whole request" }).click();
  },
  "step-right-to-left": (demo, person) =>
    askToBook(demo, person, {
      restaurant: "مطعم الشرق 2",
      time: "יום שישי 19:30",
      note: "بجانب النافذة!",
    }),
  "step-high-risk": askToCancel,
  async "step-password-refused"(demo, person) {
    await askToCancel(demo, person);
    await person.page.getByLabel("password").fill("not the password");
    await person.press("Approve");
  },
  approved: (demo, person) => person.decide(demo.book(), "Approve"),
  denied: (demo, person) => person.decide(demo.book({ guests: 40 }), "Deny"),
  async expired(demo, person) {
    await askToBook(demo, person, {}, SHORTEST_TIMEOUT);
    await person.outcome();
  },
  async home(demo, person) {
    await askToBook(demo, person, { guests: 2 });
    await person.open(demo.issuer);
  },
  "not-found": (demo, person) => person.open(`${demo.issuer}/nowhere`),
  "not-yours": (demo, person) => person.open(`${demo.issuer}/approvals/0123`),
  "bad-request": (demo, person) => person.open(`${demo.issuer}/authorize?client_id=unknown`),
  ...WORK_SCENES,
  ...HOME_SCENES,
  ...MONEY_SCENES,
  ...LOGIN_SCENES,
  // Last, because the home page would reload itself when this runs out.
  "step-urgent": (demo, person) => askToBook(demo, person, {}, 30),
};
