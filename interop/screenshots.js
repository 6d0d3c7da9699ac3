// Takes pictures of pages, on a phone and a desktop, in light and dark, into target/screenshots.
//
//   npm run screenshots                      every scene in support/scenes.js
//   npm run screenshots -- step denied       those scenes
//   npm run screenshots -- --demo DIR URL    any page of a running `sayso demo --serve --dir DIR`
//   npm run screenshots -- --readme          the README's two

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";

import { DESKTOP, PHONE, Person, stopAll } from "./support/browser.js";
import { startDemo } from "./support/demo.js";
import { ROOT } from "./support/programs.js";
import { SCENES } from "./support/scenes.js";

async function save(page, path, fullPage = true) {
  await page.mouse.move(0, 0);
  await page.evaluate("scrollTo(0, 0)");
  await page.screenshot({ path, fullPage });
  console.log(path);
}

async function saveEveryLook(page, name) {
  for (const [size, { viewport }] of Object.entries({ desktop: DESKTOP, phone: PHONE })) {
    await page.setViewportSize(viewport);
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      await save(page, join(ROOT, "target/screenshots", `${name}-${size}-${colorScheme}.png`));
    }
  }
}

async function ofScenes(names) {
  const unknown = names.find((name) => !Object.hasOwn(SCENES, name));
  if (unknown) {
    throw new Error(`${unknown} is none of the scenes: ${Object.keys(SCENES).join(", ")}`);
  }
  const demo = await startDemo();
  const person = await Person.at(demo.user);
  for (const name of names) {
    await SCENES[name](demo, person);
    await saveEveryLook(person.page, name);
  }
}

async function ofUrl(directory, url) {
  const { users } = JSON.parse(readFileSync(join(directory, "demo.json"), "utf8"));
  const person = await Person.at(users[0]);
  await person.open(url);
  await saveEveryLook(person.page, "page");
}

async function forReadme() {
  const viewport = { ...PHONE.viewport, height: 560 };
  const demo = await startDemo();
  const person = await Person.at(demo.user, { viewport, deviceScaleFactor: 1.5 });
  await SCENES.step(demo, person);
  await save(person.page, join(ROOT, "docs/approval.png"));
  await SCENES.activity(demo, person);
  await save(person.page, join(ROOT, "docs/activity.png"), false);
}

const { values, positionals } = parseArgs({
  options: { demo: { type: "string" }, readme: { type: "boolean" } },
  allowPositionals: true,
});
try {
  if (values.readme) {
    await forReadme();
  } else if (values.demo) {
    await ofUrl(values.demo, positionals[0]);
  } else {
    await ofScenes(positionals.length > 0 ? positionals : Object.keys(SCENES));
  }
} finally {
  await stopAll();
}
