// The person's own pages, and requests that a manager decides under examples/policy.cedar.

import { computers, purchases, startShop, usd } from "./shop.js";

export const MANAGER = { username: "מרים לוי", password: "another long password" };

export const startCompany = (user, agentName) =>
  startShop(user, { policy: "examples/policy.cedar", manager: MANAGER, agentName });

const LONG_NAME = "وكيل المشتريات 2 for the Department of Very Long Names and Supplies";

const awkward = (budget) =>
  purchases({
    total_amount_limit: usd(budget),
    category: ["أجهزة الكمبيوتر!", "W".repeat(70), "computers"],
  });

async function asManager(person, url) {
  await person.open(url);
  await person.press("Log out");
  await person.logIn(MANAGER.password, MANAGER.username);
}

export async function setLimit(shop, person, amount) {
  await person.open(shop.issuer);
  await person.loading(() => person.page.getByRole("link", { name: "Transactions" }).click());
  await person.page.getByLabel("Up to").fill(amount);
  await person.page.getByLabel("Currency").fill("USD");
}

async function busy(shop, person) {
  const request = await shop.askForWork(awkward(900));
  await person.decide(request, "Approve");
  const work = await request.collect();
  await shop.buy(await shop.startTask(work, awkward(200)), "keyboard");
  await shop.connect(person);
  await shop.askForWork(awkward(5000));
  await shop.askForWork(awkward(40));
  await setLimit(shop, person, "8000");
  await person.page.getByLabel("Categories").fill(awkward(0).boundary.category.join("\n"));
  await person.press("Save limit");
  await shop.shows(person, shop.issuer, "120.00 USD used of 900");
}

const SCENES = {
  async "home-busy"(shop, person) {
    await busy(shop, person);
    await person.page.getByText("Latest tasks").click();
  },
  async "home-stopped"(shop, person) {
    await person.open(shop.issuer);
    await person.press("Stop all my agents");
  },
  async "home-manager"(shop, person) {
    await shop.askForWork(awkward(5000));
    await asManager(person, shop.issuer);
  },
  async history(shop, person) {
    await busy(shop, person);
    await person.decide(await shop.askForWork(awkward(40)), "Deny");
    await person.open(shop.issuer);
    await person.press("Stop all my agents");
    await person.open(`${shop.issuer}/history`);
  },
  limit: (shop, person) => person.open(`${shop.issuer}/limits?type=calendar_access`),
  async "limit-refused"(shop, person) {
    await setLimit(shop, person, "1,000");
    await person.page.getByLabel("Merchants").fill("https://shop.example\nمتجر الزاوية");
    await person.press("Save limit");
  },
  "work-waiting": async (shop, person) =>
    person.open((await shop.askForWork(computers(5000))).approvalUrl()),
  "work-manager": async (shop, person) =>
    asManager(person, (await shop.askForWork(computers(5000))).approvalUrl()),
};

let shop;

const inNewCompany = (scene) => async (_demo, person) => {
  shop?.stop();
  shop = await startCompany(person.user, LONG_NAME);
  await scene(shop, person);
};

export const HOME_SCENES = Object.fromEntries(
  Object.entries(SCENES).map(([name, scene]) => [name, inNewCompany(scene)]),
);
