// An agent and its owner. It speaks plain HTTP, so that it can race itself and hides no answer.

import { setTimeout as pause } from "node:timers/promises";

import { retry } from "./calls.js";
import { Person } from "./person.js";
import { Approval, Instance, Token } from "./records.js";
import { PRICES } from "./shop.js";

const GRANT = "urn:ietf:params:oauth:grant-type";
const RACERS = 3;
const POLL_INTERVAL_MS = 2000;

/** Makes requests differ, since the same one would join the same approval. */
let serial = 0;

export class Agent {
  constructor(run, sender, account) {
    Object.assign(this, { run, sender, person: new Person(sender, account) });
    const basic = btoa(`${account.client_id}:${account.client_secret}`);
    this.headers = { authorization: `Basic ${basic}` };
  }

  /** A form for the server, with the client's credentials. */
  message(path, form, node) {
    return { path, form, node, headers: this.headers };
  }

  async minimalToken() {
    const form = { grant_type: "client_credentials", resource: this.run.cluster.resource };
    return new Token(
      (await this.sender.insist("get a token", this.message("/token", form))).expect(200),
    );
  }

  /** One request to the gateway. */
  async use(token, { what, price, ...request }, { isChallenged = false, node } = {}) {
    const headers = { authorization: `Bearer ${token.access}` };
    const mayBeRefused = (call) =>
      isChallenged ? call.json.error === "insufficient_scope" : token.deserves(call);
    const notes = { token, price, among: token.uses, mayBeRefused };
    const call = await this.sender.send(
      what,
      { part: "gateway", headers, node, ...request },
      notes,
    );
    if (price && !isChallenged) {
      token.chain.forEach((instance) => instance.orders.push(call));
    }
    return call;
  }

  /** Has the owner decide on one request. Gives its token, unless it was denied or lost on its way. */
  async askForStep(token, request, decision, { streams }) {
    const asked = await retry("ask for a step", async () => {
      const refusal = await this.use(token, request, { isChallenged: true });
      if (refusal.hasFailed) {
        return false;
      }
      const [, challenge] = refusal
        .expect(403)
        .headers["www-authenticate"].match(/scope_challenge="(.*?)"/);
      const form = { grant_type: `${GRANT}:agent_authorization`, scope_challenge: challenge };
      const call = await this.sender.send("ask for a step", this.message("/agent/authorize", form));
      return !call.hasFailed && call.expect(200).json;
    });
    const approval = new Approval(asked.user_approval_endpoint);
    const code = { request_code: asked.request_code };
    const waiting = (streams ? this.sender.nodes : []).map((node) => {
      const path = `/agent/events?${new URLSearchParams(code)}`;
      return this.sender.send(
        "wait on a stream",
        this.message(path, undefined, node),
        collecting(approval),
      );
    });
    const form = { grant_type: `${GRANT}:agent_authorization`, ...code };
    const call = await this.#settle(approval, decision, form, waiting);
    return call && new Token(call, { instance: token.instance, isOneUse: true });
  }

  /** Has the owner decide on a work. Gives its token, unless it was denied or lost on its way. */
  async askForWork(budget, decision) {
    const work = {
      ...bounds(budget, [`job-${serial++}`]),
      domain: "ecommerce",
      locations: [this.run.cluster.resource],
    };
    const form = {
      grant_type: "client_credentials",
      authorization_details: JSON.stringify([work]),
    };
    // `slow_down` is for a retry whose first answer was lost.
    const mayBeRefused = ({ json }) => json.interaction_uri || json.error === "slow_down";
    const url = await retry("ask for a work", async () => {
      const call = await this.sender.insist("ask for a work", this.message("/token", form), {
        mayBeRefused,
      });
      if (call.json.error === "slow_down") {
        await pause(POLL_INTERVAL_MS);
      }
      return call.json.interaction_uri;
    });
    const call = await this.#settle(new Approval(url), decision, form, []);
    if (!call) {
      return undefined;
    }
    const instance = this.#instance(budget);
    instance.workId = call.json.authorization_details[0].work_id;
    return new Token(call, { instance });
  }

  /** Gives a task's token, unless `token` has ended. */
  async narrow(token, budget) {
    const form = {
      grant_type: `${GRANT}:token-exchange`,
      subject_token: token.access,
      subject_token_type: "urn:ietf:params:oauth:token-type:access_token",
      authorization_details: JSON.stringify([bounds(budget, [])]),
    };
    const call = await this.#present("narrow", token, "/token", form, "invalid_request");
    return call.isRefused
      ? undefined
      : new Token(call, { instance: this.#instance(budget, token.instance) });
  }

  refresh(token) {
    const form = { grant_type: "refresh_token", refresh_token: token.refresh };
    return this.#present("refresh", token, "/token", form, "invalid_grant");
  }

  introspect(token) {
    return this.#present("introspect", token, "/introspect", { token: token.access });
  }

  #present(what, token, path, form, error) {
    const mayBeRefused = (call) => call.json.error === error && token.mayHaveEndedBy(call);
    return this.sender.insist(what, this.message(path, form), { presented: token, mayBeRefused });
  }

  #instance(budget, parent) {
    const instance = new Instance(budget, parent);
    this.run.instances.push(instance);
    return instance;
  }

  /** After the decision, several polls race the streams and each other for the token. */
  async #settle(approval, decision, form, streams) {
    this.run.approvals.push(approval);
    await this.person.decide(approval, decision);
    const poll = () =>
      this.sender.insist("collect", this.message("/token", form), collecting(approval));
    const polls = Array.from({ length: RACERS }, poll);
    const calls = await Promise.all([...polls, ...streams]);
    this.run.afterNextFault(async () => {
      await this.person.read(approval.path, { among: approval.readings });
      if (form.request_code) {
        await poll();
      }
    });
    return calls.find((call) => call.json.access_token);
  }
}

function collecting(approval) {
  return { among: approval.collections, mayBeRefused: (call) => approval.deserves(call) };
}

function bounds(budget, moreCategories) {
  const boundary = {
    total_amount_limit: { value: budget, currency: "USD" },
    category: ["accessories", ...moreCategories],
  };
  return { type: "transaction_authority", boundary };
}

export const LOOK = { what: "look", path: "/orders" };

export function order(sku, quantity) {
  return { what: "order", path: "/orders", json: { sku, quantity }, price: PRICES[sku] * quantity };
}

export function booking() {
  return { what: "book", path: "/reservations", json: { table: serial++ } };
}
