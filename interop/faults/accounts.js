// People's own accounts during the faults, at a service that ends a grant whose refresh token is used twice.

import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as pause } from "node:timers/promises";

import { PlainAgent, PlainPerson, send } from "../support/plain.js";
import { retry } from "./calls.js";

export const CALLBACK = "http://127.0.0.1/callback";

export const forgeApi = (resource, url) => `
[[api]]
resource = "${resource}/forge"
name = "Forge"
upstream = "${url}"
route = [{ match = "GET /user", safe = true }]
account = { kind = "oauth", client_id = "sayso", authorization_endpoint = "${url}/authorize", token_endpoint = "${url}/token" }
`;

/** `beforeAnswer`, if set, is given the next refresh, and says whether to carry it out. */
export async function openForge() {
  const forge = { grants: [], refreshes: 0 };

  async function issue(form) {
    const old = form.get("refresh_token");
    const hook = old && forge.beforeAnswer;
    if (hook) {
      forge.beforeAnswer = undefined;
      if (!(await hook())) {
        return [503, {}];
      }
    }
    const grant = old
      ? forge.grants.find((it) => it.refresh.includes(old))
      : forge.grants.at(forge.grants.push({ user: form.get("code"), refresh: [] }) - 1);
    grant.isOver ||= Boolean(old) && old !== grant.refresh.at(-1);
    if (grant.isOver) {
      return [400, { error: "invalid_grant" }];
    }
    forge.refreshes += old ? 1 : 0;
    Object.assign(grant, { access: randomUUID(), rotated: performance.now() });
    grant.refresh.push(randomUUID());
    return [200, { access_token: grant.access, refresh_token: grant.refresh.at(-1), expires_in: 2 }];
  }

  async function answer(request) {
    if (request.url === "/token") {
      return issue(new URLSearchParams(await text(request)));
    }
    const isIts = (it) => !it.isOver && request.headers.authorization === `Bearer ${it.access}`;
    const user = forge.grants.find(isIts)?.user;
    return [user ? 200 : 401, { user }];
  }

  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    answer(request).then(
      ([status, body]) =>
        response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body)),
      () => response.destroy(),
    );
  });
  await once(server.unref().listen(0, "127.0.0.1"), "listening");
  return Object.assign(forge, { url: `http://127.0.0.1:${server.address().port}` });
}

/** One person, whose agent keeps asking the service who it is. */
export class Holder {
  served = 0;
  lapses = 0;
  breaches = [];

  constructor({ nodes, resource }, account) {
    const issuer = nodes[0].url("server");
    const { username, password } = account;
    const person = new PlainPerson(issuer, { username, password });
    Object.assign(this, { nodes, issuer, account, person, resource: `${resource}/forge` });
  }

  async begin() {
    await this.person.logIn();
    await this.#link();
    const { issuer, resource, account } = this;
    const verifier = randomUUID().repeat(2);
    const query = new URLSearchParams({
      response_type: "code",
      client_id: account.client_id,
      resource,
      code_challenge: createHash("sha256").update(verifier).digest("base64url"),
      code_challenge_method: "S256",
    });
    const page = (await this.person.open(`${issuer}/authorize?${query}`)).headers.get("location");
    const code = (await this.person.decide(page, "approve")).searchParams.get("code");
    const form = { grant_type: "authorization_code", code, code_verifier: verifier };
    this.tokens = (await new PlainAgent(this, account).post("/token", form)).json;
  }

  async #link() {
    const { issuer, resource, person, account } = this;
    const started = await person.submit(`${issuer}/accounts/connect?resource=${resource}`, { resource });
    const login = new URL(started.headers.get("location")).searchParams;
    await person.open(`${login.get("redirect_uri")}?state=${login.get("state")}&code=${account.username}`);
  }

  /** True if it was served. A request that a fault cuts off is simply made again. */
  async look(node) {
    const { username } = this.account;
    const headers = { authorization: `Bearer ${this.tokens.access_token}` };
    const answer = await send(`${node.url("gateway")}/forge/user`, { headers }).catch(() => {});
    if (answer?.json?.user === username) {
      this.served++;
      return true;
    }
    if (answer?.json?.error === "interaction_required") {
      await this.#mend().catch(() => {});
    } else if (answer?.status < 500) {
      this.breaches.push(`the agent of ${username} got ${answer.status} ${answer.text}`);
    }
    return false;
  }

  async #mend() {
    const page = await this.person.open(`${this.issuer}/accounts`);
    if (page.text.includes("Not working")) {
      this.lapses++;
      await this.#link();
    } else if (page.status === 200) {
      this.breaches.push(`the account of ${this.account.username} is refused, and not marked`);
    }
  }

  async keepLooking(random, isOver) {
    while (!isOver()) {
      await this.look(random.pick(this.nodes));
      await pause(random.between(50, 250));
    }
    for (const node of this.nodes) {
      await retry("use an account", () => this.look(node));
    }
  }
}

/** A grant may be lost only with a node that died between a rotation and its storing. */
export function* accountBreaches({ holders, forge, cluster }) {
  yield* holders.flatMap((it) => it.breaches);
  const outages = cluster.nodes.flatMap((node) => node.outages);
  for (const { user, rotated } of forge.grants.filter((it) => it.isOver)) {
    if (!outages.some(({ from, until }) => rotated > from - 10_000 && rotated < until)) {
      yield `a refresh token of ${user} was used twice, though no node had died`;
    }
  }
}
