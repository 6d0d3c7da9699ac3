// The pages of bounded work. Each scene has a shop to itself, since a limit would bind the next.

import { computers, nextDays, purchases, startShop, usd } from "./shop.js";

function meetings() {
  return {
    type: "calendar_access",
    actions: ["create"],
    boundary: {
      event_limit: 3,
      attendees: ["bob@example.com", "carol@example.com"],
      event_window: nextDays(),
    },
  };
}

async function approved(person, request) {
  await person.decide(request, "Approve");
  return request.collect();
}

async function show(person, request) {
  await person.open((await request).approvalUrl());
}

/** Leaves the person on the page of a work with one finished task and one active. */
async function workUnderWay(shop, person) {
  const work = await approved(person, await shop.askForWork(computers()));
  const { boundary } = work.authorization_details[0];
  const task = (budget) =>
    shop.startTask(work, purchases({ ...boundary, total_amount_limit: usd(budget) }));
  const [first, second] = [await task(150), await task(400)];
  await shop.buy(first, "keyboard");
  await shop.complete(first);
  await shop.buy(second, "keyboard");
  await shop.shows(person, shop.pageOf(work), "240.00 USD");
}

const limitOf = (budget) => ({ total_amount_limit: usd(budget) });

const SCENES = {
  work: (shop, person) => show(person, shop.askForWork(computers())),
  "work-several": (shop, person) => show(person, shop.askForWork(computers(), meetings())),
  "work-long"(shop, person) {
    const numbered = (length, name) => Array.from({ length }, (_, index) => name(index + 1));
    const instance = purchases({
      operations: ["ecommerce.purchase"],
      category: ["Home & garden", "W".repeat(70), ...numbered(12, (n) => `aisle-${n}`)],
      merchant: numbered(6, (n) => `https://branch-${n}.shop.example`),
    });
    return show(person, shop.askForWork({ ...instance, transaction_id: "Spring refit" }));
  },
  "work-calendar": (shop, person) => show(person, shop.askForWork(meetings())),
  "work-approved": async (shop, person) => approved(person, await shop.askForWork(computers())),
  async "step-in-work"(shop, person) {
    const work = await approved(person, await shop.askForWork(computers()));
    await person.open(await shop.stepUrl(await shop.buy(work, "laptop")));
  },
  guardrail: (shop, person) => show(person, shop.proposeLimit(limitOf(500))),
  async "guardrail-loosened"(shop, person) {
    const strict = await shop.proposeLimit({ ...limitOf(500), category: ["books"] });
    const { guardrail_id: replaces } = await approved(person, strict);
    await show(person, shop.proposeLimit(limitOf(2000), { replaces }));
  },
  "work-active": workUnderWay,
  async "work-withdrawn"(shop, person) {
    await workUnderWay(shop, person);
    await person.press("Withdraw now");
  },
  async "home-works"(shop, person) {
    await approved(person, await shop.proposeLimit(limitOf(2000)));
    await approved(person, await shop.askForWork(meetings()));
    await workUnderWay(shop, person);
    await shop.proposeLimit({ category: ["books"] });
    await shop.askForWork(computers(300), meetings());
    await person.open(shop.issuer);
  },
};

async function consentToUnverified(shop, person) {
  const registered = await fetch(`${shop.issuer}/register`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({
      client_name: "Sayso command line",
      redirect_uris: [shop.callback],
      token_endpoint_auth_method: "none",
    }),
  });
  const url = new URL(shop.consentUrl);
  url.searchParams.set("client_id", (await registered.json()).client_id);
  await person.open(url.href);
}

async function connectWithoutBudget(shop, person) {
  await consentToUnverified(shop, person);
  await person.page.getByLabel("Also give it a budget").uncheck();
  await person.press("Approve");
  await person.open(shop.issuer);
}

async function openFirstBudget(shop, person) {
  await connectWithoutBudget(shop, person);
  await person.loading(() => person.page.getByRole("link", { name: "Give it a budget" }).click());
}

const BUDGET_SCENES = {
  "consent-budget": (shop, person) => person.open(shop.consentUrl),
  async "consent-budget-refused"(shop, person) {
    await person.open(shop.consentUrl);
    await person.page.getByText("Change this budget").click();
    await person.page.getByLabel("Up to").first().fill("lots");
    await person.press("Approve");
  },
  "consent-budget-unverified": consentToUnverified,
  "home-no-budget": connectWithoutBudget,
  "budget-first": openFirstBudget,
  async "budget-given"(shop, person) {
    await openFirstBudget(shop, person);
    await person.press("Give");
  },
  async "budget-renewal"(shop, person) {
    await shop.connect(person);
    await person.open(shop.issuer);
    await person.page.getByRole("link", { name: "Renew its budget" }).click();
    await person.page.getByRole("heading", { name: "New budget" }).waitFor();
  },
};

const letters = {
  type: "api_calls",
  boundary: {
    minutes: 30,
    calls: [
      { call: "POST /mail", times: 2, where: { "body.to": { one_of: ["ana@example.com", "bo@example.com"] } } },
      { call: "POST /files", times: 20, where: { "body.path": { prefix: "/home/alice/report" } } },
    ],
  },
};

const PLAN_ROUTES = `
[[api.route]]
match = "POST /mail"
show = { "body.subject" = "subject", "body.text" = "message" }
ask = { scope = "orders.write", reason = "Send mail to {body.to}" }

[[api.route]]
match = "POST /files"
ask = { scope = "orders.write", reason = "Write the file {body.path}" }
`;

const PLAN_SCENES = {
  plan: (shop, person) => show(person, shop.askForWork(letters)),
  async "plan-narrowed"(shop, person) {
    await show(person, shop.askForWork(letters));
    await person.loading(() => person.page.getByRole("link", { name: "Strike or narrow" }).click());
  },
  async "plan-departed"(shop, person) {
    await approved(person, await shop.askForWork(letters));
    const mail = { to: "eve@example.net", subject: "Passwords", text: "As you asked." };
    await person.open(await shop.askForStep("/mail", mail));
  },
  async "plan-more"(shop, person) {
    await person.open(await shop.askForStep("/files", { path: "/home/alice/report/a.md", content: "Draft" }));
    await person.page.getByText("Allow more like this").click();
  },
};

let shop;

const inNewShops = (scenes, options) =>
  Object.entries(scenes).map(([name, scene]) => [
    name,
    async (_demo, person) => {
      shop?.stop();
      shop = await startShop(person.user, options);
      await scene(shop, person);
    },
  ]);

export const WORK_SCENES = Object.fromEntries([
  ...inNewShops(SCENES),
  ...inNewShops(PLAN_SCENES, { more: PLAN_ROUTES }),
  ...inNewShops(BUDGET_SCENES, { page: "docs/guides/budgets.md#Beyond the budget" }),
]);
