// Every page, judged by axe-core on the narrowest screen that WCAG asks for.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import axe from "axe-core";

import { Person, stopAll } from "./support/browser.js";
import { startDemo } from "./support/demo.js";
import { SCENES } from "./support/scenes.js";

const viewport = { width: 320, height: 640 };

let demo, person, errors;

before(async () => {
  demo = await startDemo();
  person = await Person.at(demo.user, { viewport });
  person.page.on("pageerror", (error) => errors.push(error.message));
  person.page.on("console", (message) => {
    if (message.text().includes("Content Security Policy")) {
      errors.push(message.text());
    }
  });
});
after(stopAll);

async function violations(page) {
  await page.evaluate(axe.source);
  const found = await page.evaluate("axe.run({ preload: false })");
  return found.violations.flatMap(({ help, nodes }) => nodes.map(({ html }) => `${help}: ${html}`));
}

for (const [name, scene] of Object.entries(SCENES)) {
  test(`${name} loads cleanly, fits the screen and passes axe in light and dark`, async () => {
    const { page } = person;
    errors = [];
    await scene(demo, person);
    assert.deepEqual(errors, []);
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), viewport.width);
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      assert.deepEqual(await violations(page), [], colorScheme);
    }
  });
}
