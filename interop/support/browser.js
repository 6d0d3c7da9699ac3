// A person at headless Chromium.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { chromium } from "playwright-core";

import { PATIENCE_MS, stopPrograms } from "./programs.js";

export const PHONE = { viewport: { width: 375, height: 667 }, isMobile: true };
export const DESKTOP = { viewport: { width: 1280, height: 800 } };

let browser;

function launch() {
  const folders = process.env.PATH.split(delimiter);
  const executablePath =
    process.env.CHROMIUM ?? folders.map((folder) => join(folder, "chromium")).find(existsSync);
  if (!executablePath) {
    throw new Error("put chromium on PATH, or set CHROMIUM to the browser's path");
  }
  // A service worker heeds only this option for the tests' own certificates.
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic", "--ignore-certificate-errors"] });
}

/** Closes the browser, and stops every program that was started. */
export async function stopAll() {
  try {
    await (await browser)?.close();
  } finally {
    await stopPrograms();
  }
}

export class Person {
  /** Gives `user` a browser with no cookies. `options` are Playwright's, for its context. */
  static async at(user, options = PHONE) {
    browser ??= launch();
    // Chromium has no option for an extra CA. The other clients do check the certificate.
    const page = await (await browser).newPage({ ignoreHTTPSErrors: true, ...options });
    page.setDefaultTimeout(PATIENCE_MS);
    return Object.assign(new Person(), { user, page });
  }

  /** Goes to `url`, and logs in if asked to. */
  async open(url) {
    await this.page.goto(url);
    if (await this.page.getByLabel("User name").isVisible()) {
      await this.logIn();
    }
  }

  async logIn(password = this.user.password, username = this.user.username) {
    await this.page.getByLabel("User name").fill(username);
    await this.page.getByLabel("Password").fill(password);
    await this.press("Log in");
  }

  /** Ends the session and leaves the page as it is, as when it runs out. */
  async loseSession() {
    const form = this.page.locator("footer form").first();
    const csrf = await form.locator("[name=csrf]").inputValue();
    const url = new URL(await form.getAttribute("action"), this.page.url());
    await this.page.request.post(url.href, { form: { csrf }, maxRedirects: 0 });
  }

  button(name) {
    return this.page.getByRole("button", { name, exact: true });
  }

  async press(name) {
    await this.loading(() => this.button(name).click());
  }

  /** Does `action`, and waits for the page that it leads to. */
  async loading(action) {
    await Promise.all([this.page.waitForEvent("load"), action()]);
  }

  /** Opens the page that an agent's request is waiting on, and presses a button there. */
  async decide(request, button) {
    await this.open(await request.approvalUrl());
    await this.press(button);
  }

  heading() {
    return this.page.getByRole("heading", { level: 1 }).innerText();
  }

  outcome() {
    return this.page.getByRole("status").innerText();
  }
}
