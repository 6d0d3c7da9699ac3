// A shop behind the manual's bounded route, and an agent that speaks to both in plain HTTP.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";

import { deploy } from "./deployment.js";
import { freePorts } from "./programs.js";

const PRODUCTS = {
  "/products/mouse": { name: "Mouse", price: "25.00" },
  "/products/keyboard": { name: "Keyboard", price: "120.00" },
  "/products/laptop": { name: "Laptop", price: "899.00" },
};

export const usd = (value) => ({ value, currency: "USD" });

/** From a minute ago until 18:00 UTC, three days on. */
export function nextDays() {
  const end = new Date();
  end.setUTCHours(3 * 24 + 18, 0, 0, 0);
  const start = new Date();
  start.setUTCMinutes(start.getUTCMinutes() - 1, 0, 0);
  return { start: start.toISOString(), end: end.toISOString() };
}

export function purchases(boundary) {
  return { type: "transaction_authority", domain: "ecommerce", actions: ["purchase"], boundary };
}

export function computers(budget = 1000) {
  return purchases({
    total_amount_limit: usd(budget),
    category: ["computers"],
    time_window: nextDays(),
  });
}

async function startUpstream(port, orders) {
  const upstream = createServer(({ method, url }, response) => {
    if (method === "POST") {
      orders.push(url);
    }
    response.writeHead(method === "POST" ? 201 : 200, { connection: "close" });
    response.end(JSON.stringify({ ...PRODUCTS[url], currency: "USD", category: "computers" }));
  });
  await once(upstream.unref().listen(port, "127.0.0.1"), "listening");
}

/** `page` and `more` are for `deploy`. */
export async function startShop(user, options = {}) {
  const { agentName = "Shopper", page = "docs/guides/budgets.md", ...more } = options;
  const ports = await freePorts();
  const [upstream, issuer, resource] = ports.map((port) => `http://127.0.0.1:${port}`);
  const orders = [];
  await startUpstream(ports[0], orders);
  const types = ["examples/types/calendar.toml"];
  const setup = { issuer, resource, upstream, user, types, ...more };
  setup.more = setup.more?.replace("$resource", resource).replace("$upstream", upstream);
  const { server, addAgent } = await deploy(page, setup);
  const callback = `${upstream}/callback`;
  const client = await addAgent(agentName, "--redirect-uri", callback);

  async function post(path, form) {
    const body = new URLSearchParams({ ...client, ...form });
    return (await fetch(issuer + path, { method: "POST", body })).json();
  }

  /** Sends a request that needs approval. `collect` repeats it, once the person has decided. */
  async function waiting(path, form) {
    const { interaction_uri: url, error_description: problem } = await post(path, form);
    assert.ok(url, problem);
    return { approvalUrl: () => url, collect: () => post(path, form) };
  }

  const asking = (instances) => ({
    grant_type: "client_credentials",
    authorization_details: JSON.stringify(instances),
  });

  const consentUrl = `${issuer}/authorize?${new URLSearchParams({
    response_type: "code",
    client_id: client.client_id,
    resource,
    code_challenge: "A".repeat(43),
    code_challenge_method: "S256",
  })}`;

  return {
    issuer,
    resource,
    callback,
    orders,
    addAgent,
    until: (probe) => server.until(probe),
    stop: () => server.child.kill(),
    askForWork: (...instances) => waiting("/token", asking(instances)),
    consentUrl,
    connect: (person) => person.decide({ approvalUrl: () => consentUrl }, "Approve"),
    startTask: (work, instance) =>
      post("/token", asking([{ ...instance, work_id: work.authorization_details[0].work_id }])),
    complete: ({ access_token: token }) => post("/complete", { token }),
    proposeLimit: (boundary, more) =>
      waiting("/guardrails", {
        guardrail: JSON.stringify({ type: "transaction_authority", boundary }),
        applies_to: "person",
        ...more,
      }),
    buy: ({ access_token: token }, sku) =>
      fetch(`${resource}/orders`, {
        method: "POST",
        headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
        body: JSON.stringify({ sku, quantity: 1 }),
      }),
    async stepUrl(refusal) {
      const [, challenge] = refusal.headers.get("www-authenticate").match(/challenge="(.*?)"/);
      const pending = await post("/agent/authorize", {
        grant_type: "urn:ietf:params:oauth:grant-type:agent_authorization",
        scope_challenge: challenge,
      });
      return pending.user_approval_endpoint;
    },
    async askForStep(path, body) {
      const { access_token: token } = await post("/token", { grant_type: "client_credentials" });
      const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
      return this.stepUrl(await fetch(resource + path, { method: "POST", headers, body: JSON.stringify(body) }));
    },
    pageOf: (work) => `${issuer}/works/${work.authorization_details[0].work_id}`,
    /** Opens `url` until it says `text`, because spending is reported in the background. */
    shows: (person, url, text) =>
      server.until(async () => {
        await person.open(url);
        return (await person.page.getByRole("main").innerText()).includes(text);
      }),
  };
}
