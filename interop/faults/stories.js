// What agents and their owners do while the faults fall.

import { setTimeout as pause } from "node:timers/promises";

import { booking, LOOK, order } from "./agent.js";
import { retry } from "./calls.js";
import { ENDING_BOUND_MS } from "./checks.js";
import { payAndRefund } from "./payments.js";

const SKUS = ["mouse", "mouse", "mouse", "mouse", "cable", "sold-out"];

/** Ways to end a token. Each gives a function that does it in one request, at `node` if given. */
const ENDINGS = {
  async withdraw({ person }, token) {
    const [work] = token.chain;
    const path = `/works/${work.workId}`;
    const page = await person.read(path);
    return (node) => person.press("withdraw", path, page, { node, among: work.endings });
  },
  complete: (agent, token) =>
    report(agent, "complete", "/complete", token.access, token.instance.endings),
  revokeRefresh: (agent, token) =>
    report(agent, "revoke", "/revoke", token.refresh, token.instance.endings),
  revokeAccess: (agent, token) =>
    report(agent, "revoke", "/revoke", token.access, token.revocations),
};

function report(agent, what, path, token, among) {
  return async (node) =>
    (await agent.sender.insist(what, agent.message(path, { token }, node), { among })).expect(200);
}

export const STORIES = [
  (agent, random) => book(agent, random, "approve"),
  (agent, random) => book(agent, random, "approve"),
  (agent, random) => book(agent, random, "deny"),
  (agent) => agent.askForWork(100, "deny"),
  (agent) => agent.person.logIn(),
  payAndRefund,
  payAndRefund,
  ...Object.values(ENDINGS).map((ending) => (agent, random) => spend(agent, random, ending)),
];

async function book(agent, random, decision) {
  await takeStep(agent, random, await agent.minimalToken(), booking(), decision);
}

/** Tries to use the approved token several times at once, then again after a fault. */
async function takeStep(agent, random, token, request, decision) {
  const approved = await agent.askForStep(token, request, decision, { streams: random.oneIn(2) });
  if (approved) {
    const use = () => useUntilAnswered(agent, approved, request);
    await Promise.all([use(), use(), use()]);
    agent.run.afterNextFault(use);
  }
}

/** A work and its tasks race to order more than they may, and one of them is ended meanwhile. */
async function spend(agent, random, ending) {
  const hasStep = random.oneIn(3);
  const budget = 25 * random.between(4, 8);
  const work = await agent.askForWork(budget + (hasStep ? 250 : 0), "approve");
  if (!work) {
    return;
  }
  if (hasStep) {
    await takeStep(agent, random, work, order("monitor", 1), "approve");
  }
  const task = await agent.narrow(work, budget - 25);
  const tokens = [work, task, await agent.narrow(task, 50)];
  const anyOrder = () =>
    agent.use(random.pick(tokens), order(random.pick(SKUS), random.between(1, 2)));
  const burst = () => Promise.all(Array.from({ length: 4 }, anyOrder));
  await burst();
  await burst();
  const end = await ending(agent, random.pick(tokens));
  await Promise.all([burst(), end()]);
  tokens.filter((token) => token.ended < Infinity).forEach((token) => tryEnded(agent, token));
}

/** Ends a work just as a fault begins, at a node that it spares, and keeps trying every node. */
export async function endAtFault(agent, random) {
  const token = await retry("get a work", () => agent.askForWork(100, "approve"));
  const end = await random.pick(Object.values(ENDINGS))(agent, token);
  // A node that has seen the token can accept it without its database.
  const lookEverywhere = () =>
    Promise.all(agent.sender.nodes.map((node) => agent.use(token, LOOK, { node })));
  await lookEverywhere();
  return async (spared) => {
    await end(spared);
    const looks = [];
    while (performance.now() < token.ended + ENDING_BOUND_MS + 2500) {
      looks.push(lookEverywhere());
      await pause(400);
    }
    await Promise.all(looks);
    tryEnded(agent, token);
  };
}

/** The server must refuse it at once, and both parts must still do so after a fault. */
function tryEnded(agent, token) {
  agent.run.meanwhile(() => agent.introspect(token));
  agent.run.afterNextFault(async () => {
    await agent.introspect(token);
    await agent.narrow(token, 25);
    if (token.revocations.length === 0) {
      await agent.refresh(token);
    }
    await pause(Math.max(0, token.ended + ENDING_BOUND_MS + 10 - performance.now()));
    await useUntilAnswered(agent, token, LOOK);
  });
}

/** Proves that a node serves: a work is asked for, approved, collected and spent from. */
export function serveOneOrder(agent) {
  return retry("serve an order", async () => {
    const token = await agent.askForWork(25, "approve");
    return token && (await agent.use(token, order("mouse", 1))).status === 201;
  });
}

function useUntilAnswered(agent, token, request) {
  return retry(request.what, async () => !(await agent.use(token, request)).hasFailed);
}
