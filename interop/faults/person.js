// A person at a browser, who uses only the pages and their forms.

import { retry } from "./calls.js";

export class Person {
  #cookie;
  /** By page. A form holds only in the session that it was read in, and a login may come between. */
  #readWith = new WeakMap();

  constructor(sender, { username, password }) {
    Object.assign(this, { sender, credentials: { username, password } });
  }

  /** Always as a new browser, since a login whose answer is lost has closed the old session. */
  async logIn() {
    this.#cookie = await retry("log in", async () => {
      const page = (await this.sender.insist("login page", { path: "/login" })).expect(200);
      const form = { ...this.credentials, csrf: csrf(page) };
      const headers = { cookie: cookie(page) };
      const login = await this.sender.send("log in", { path: "/login", form, headers });
      return !login.hasFailed && cookie(login.expect(303));
    });
  }

  async read(path, notes) {
    const headers = { cookie: this.#cookie };
    const page = (await this.sender.insist("read a page", { path, headers }, notes)).expect(200);
    this.#readWith.set(page, headers);
    return page;
  }

  /** Presses a button on `page` until the server acknowledges it, and gives that call. */
  async press(decision, path, page, { node, ...notes } = {}) {
    const form = { decision, csrf: csrf(page) };
    const message = { path, form, headers: this.#readWith.get(page), node };
    const call = (await this.sender.insist(decision, message, notes)).expect(303);
    if (!/^\/(approvals|works)\//.test(new URL(call.headers.location).pathname)) {
      throw new Error(`the session was lost: ${call}`);
    }
    return call;
  }

  async decide(approval, decision) {
    const page = await this.read(approval.path);
    approval.decision = decision;
    approval.acknowledged = (await this.press(decision, approval.path, page)).answered;
  }
}

function csrf(page) {
  return page.text.match(/name="csrf" value="([^"]+)"/)[1];
}

function cookie(call) {
  return call.headers["set-cookie"][0].split(";")[0];
}
