// One round of load: a little of everything that leaves rows or memory behind.

import assert from "node:assert/strict";
import { createHash, randomUUID } from "node:crypto";

import { expect } from "../support/plain.js";
import { purchases, usd } from "../support/shop.js";

export const REDIRECT_URI = "http://127.0.0.1/callback";

const budget = (value) => purchases({ total_amount_limit: usd(value) });
const order = (sku, quantity = 1) => ["POST", "/orders", { sku, quantity }];

async function tokens({ agent }) {
  for (let count = 0; count < 10; count++) {
    const tokens = expect(200, await agent.grant());
    expect(200, await agent.call(tokens, "GET", `/products/${randomUUID()}`));
  }
  const { access_token: token } = expect(200, await agent.grant());
  expect(200, await agent.post("/revoke", { token }));
}

async function refresh(agent, { refresh_token }) {
  return expect(200, await agent.grant({ grant_type: "refresh_token", refresh_token }));
}

async function connection({ agent, person }) {
  const code_verifier = randomUUID().repeat(2);
  const { request_uri } = expect(
    201,
    await agent.post("/par", {
      response_type: "code",
      redirect_uri: REDIRECT_URI,
      resource: agent.resource,
      code_challenge: createHash("sha256").update(code_verifier).digest("base64url"),
      code_challenge_method: "S256",
    }),
  );
  const query = new URLSearchParams({ client_id: agent.client.client_id, request_uri });
  const begun = await person.open(`${agent.issuer}/authorize?${query}`);
  expect(303, begun);
  const back = await person.decide(new URL(begun.headers.get("location"), agent.issuer), "approve");
  const code = back.searchParams.get("code");
  const form = {
    grant_type: "authorization_code",
    code,
    code_verifier,
    redirect_uri: REDIRECT_URI,
  };
  await refresh(agent, expect(200, await agent.grant(form)));
}

/** One step is approved while the agent holds a stream, one is denied, and one is left to expire. */
async function steps({ agent, person }, work) {
  const ask = async (quantity) => agent.step(await agent.call(work, ...order("laptop", quantity)));
  const poll = ({ request_code }) =>
    agent.post("/token", {
      grant_type: "urn:ietf:params:oauth:grant-type:agent_authorization",
      request_code,
    });

  const approved = await ask(1);
  const stream = await fetch(
    `${approved.poll_sse_endpoint}?request_code=${approved.request_code}`,
    {
      headers: { authorization: agent.basic },
    },
  );
  await person.decide(approved.user_approval_endpoint, "approve");
  const [, data] = (await stream.text()).match(/^data: ?(.*access_token.*)$/m);
  expect(201, await agent.call(JSON.parse(data), ...order("laptop")));

  const denied = await ask(2);
  await person.decide(denied.user_approval_endpoint, "deny");
  assert.equal((await poll(denied)).json.error, "access_denied");

  expect(202, await poll(await ask(3)));
}

/** Of every three works, one is completed, one is withdrawn, and one is left to expire. */
async function work(parties, number) {
  const { agent, person } = parties;
  const work = await refresh(agent, await agent.work(budget(10_000), person));
  const task = expect(200, await agent.narrow(work, budget(100)));
  for (let count = 0; count < 4; count++) {
    expect(201, await agent.call(task, ...order("mouse")));
  }
  expect(403, await agent.call(task, ...order("mouse")));
  expect(409, await agent.call(work, ...order("sold-out")));
  await steps(parties, work);

  if (number % 3 === 0) {
    expect(200, await agent.post("/complete", { token: work.access_token }));
  } else if (number % 3 === 1) {
    const page = `${agent.issuer}/works/${work.authorization_details[0].work_id}`;
    await person.decide(page, "withdraw");
  }
}

export async function round(parties, number) {
  // A session lasts no longer than a round stands for.
  await parties.person.logIn();
  await tokens(parties);
  await connection(parties);
  await work(parties, number);
  expect(200, await parties.person.open(parties.agent.issuer));
}
