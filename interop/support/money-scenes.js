// Pages of spending, of real content, and of changing a request.

import { setLimit } from "./home-scenes.js";
import { computers, startShop } from "./shop.js";

const PICTURE = "R0lGODlhAQABAIAAAP+AAP///yH5BAAAAAAALAAAAAABAAEAAAICRAEAOw==";

export const CONTENT_ROUTES = `
[api.scope.write]
title = "Write"
description = "Change files and send mail."

[[api.route]]
match = "POST /files"
show."body.new" = { as = "diff", against = "body.old" }
ask = { scope = "write", reason = "Change {body.path}" }

[[api.route]]
match = "POST /mail"
ask = { scope = "write", reason = "Send mail" }
[api.route.show]
"body.to" = "recipients"
"body.subject" = "subject"
"body.text" = "message"
"body.picture" = "image"
"body.at" = "time"
`;

export function edit(lines = 12) {
  const old = Array.from({ length: lines }, (_, n) => `retries_${n} = ${n}\n`).join("");
  return { path: "app/settings.py", old, new: old.replace(/(retries_\d*5) = \d+/g, "$1 = 'forever'") };
}

export async function approvedWork(shop, person, budget) {
  const request = await shop.askForWork(computers(budget));
  await person.decide(request, "Approve");
  return request.collect();
}

export async function fillAllowance(shop, person, amount) {
  await person.open(`${shop.issuer}/allowances`);
  await person.page.getByLabel("Up to").fill(amount);
  await person.page.getByLabel("Currency").fill("USD");
}

async function spend(shop, person) {
  await fillAllowance(shop, person, "300");
  await person.press("Save allowance");
  const work = await approvedWork(shop, person, 1000);
  for (const sku of ["mouse", "keyboard", "mouse"]) {
    await shop.buy(work, sku);
  }
  await shop.shows(person, `${shop.issuer}/activity`, "170.00");
  return work;
}

const SCENES = {
  activity: spend,
  async "activity-filtered"(shop, person) {
    await spend(shop, person);
    await person.open(`${shop.issuer}/activity?from=2020-01-01&q=keyboard`);
  },
  async allowances(shop, person) {
    await spend(shop, person);
    await person.open(`${shop.issuer}/allowances`);
  },
  async "allowance-refused"(shop, person) {
    await fillAllowance(shop, person, "1.000");
    await person.press("Save allowance");
  },
  async "home-blocked"(shop, person) {
    const work = await spend(shop, person);
    await shop.buy(work, "keyboard");
    await shop.buy(work, "keyboard");
    await shop.shows(person, shop.issuer, "too little is left");
  },
  async agent(shop, person) {
    await spend(shop, person);
    await person.open(shop.issuer);
    await person.loading(() => person.page.getByRole("link", { name: "Shopper" }).click());
  },
  "step-diff": async (shop, person) => person.open(await shop.askForStep("/files", edit())),
  async "step-mail"(shop, person) {
    const text = "Hello Ana,\n\nThe report is attached.\n\nBest wishes";
    const mail = { text, subject: "Report", to: ["ana@example.com"], picture: PICTURE, at: 1800000000 };
    await person.open(await shop.askForStep("/mail", mail));
  },
  async queue(shop, person) {
    const first = await shop.askForWork(computers(100));
    await shop.askForWork(computers(200));
    await shop.askForWork(computers(300));
    await person.decide(first, "Approve");
  },
  async narrow(shop, person) {
    await person.open((await shop.askForWork(computers())).approvalUrl());
    await person.loading(() => person.page.getByRole("link", { name: "Give less" }).click());
  },
  async narrowed(shop, person) {
    await SCENES.narrow(shop, person);
    await person.page.getByLabel("Up to").fill("250");
    await person.press("Review");
  },
  async "limit-ending"(shop, person) {
    await approvedWork(shop, person, 1000);
    await setLimit(shop, person, "50");
    await person.press("Save limit");
  },
  async unfinished(shop, person) {
    await setLimit(shop, person, "50");
    await person.loseSession();
    await person.press("Save limit");
    await person.logIn();
  },
};

const ACCOUNT = `
[[api]]
resource = "$resource/code"
name = "Code Hosting"
upstream = "$upstream"
account = { kind = "token", hint = "Make one under Settings, Applications." }
route = [{ match = "GET /user", safe = true }]
`;

const ACCOUNT_SCENES = {
  accounts: (shop, person) => person.open(`${shop.issuer}/accounts`),
  async "account-linking"(shop, person) {
    await person.open(`${shop.issuer}/accounts`);
    await person.loading(() => person.page.getByRole("main").getByRole("link", { name: /^Link/ }).click());
  },
};

let shop;

const inNewShops = (scenes, more) =>
  Object.entries(scenes).map(([name, scene]) => [
    name,
    async (_demo, person) => {
      shop?.stop();
      shop = await startShop(person.user, { more });
      await scene(shop, person);
    },
  ]);

export const MONEY_SCENES = Object.fromEntries([
  ...inNewShops(SCENES, CONTENT_ROUTES),
  ...inNewShops(ACCOUNT_SCENES, ACCOUNT),
]);
