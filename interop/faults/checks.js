// The verdict on a run, from the clients' and the shop's records alone.

import { accountBreaches } from "./accounts.js";

/** The 5 seconds for which a guard trusts a heartbeat, and 1 for that heartbeat's own age. */
export const ENDING_BOUND_MS = 6000;

// The page of an approved work says how that ended, once it has.
const PAGE_TITLES = { approve: /^(Approved|Withdrawn|Completed)/, deny: /^Denied/ };

/** Each property yields what breaks it. */
export const PROPERTIES = {
  "an account was usable or clearly marked, and never another's": accountBreaches,

  *"no request yielded two tokens, and no one-use token two upstream calls"({
    approvals,
    calls,
    shop,
  }) {
    for (const { collections } of approvals) {
      const granted = collections.filter((call) => call.json.access_token);
      if (granted.length > 1) {
        yield `one approval gave ${granted.length} tokens: ${granted.join("; ")}`;
      }
    }
    const served = servedByCall(shop);
    for (const token of new Set(calls.map((call) => call.token).filter((it) => it?.isOneUse))) {
      const passed = token.uses.flatMap((call) => served(call).map(() => call));
      if (passed.length > 1) {
        yield `a one-use token reached the shop ${passed.length} times: ${passed.join("; ")}`;
      }
    }
    for (const call of calls) {
      const most = call.isRefused && !call.json.shop ? 0 : 1;
      if (served(call).length > most) {
        yield `the shop served this ${served(call).length} times: ${call}`;
      }
    }
  },

  *"the upstream never saw more than a budget"({ instances, shop }) {
    const served = servedByCall(shop);
    for (const { budget, orders, chain } of instances) {
      const billed = orders.flatMap(served).reduce((sum, entry) => sum + entry.billed, 0);
      if (billed > budget) {
        yield `the shop billed ${billed} USD to a ${chain.length > 1 ? "task" : "work"} of ${budget} USD`;
      }
    }
  },

  "nobody paid past their allowance, and the books agreed at the end": ({ shop }) => shop.payments.breaches,

  *"no acknowledged decision, ending or revocation was lost"({ approvals, calls }) {
    for (const { url, decision, acknowledged, collections, readings } of approvals) {
      for (const call of collections) {
        const isPending = call.status === 202 || call.json.interaction_uri === url;
        if (isPending && call.sent > acknowledged) {
          yield `pending after "${decision}": ${call}`;
        }
        if (call.json.access_token && decision !== "approve") {
          yield `a token without approval: ${call}`;
        }
      }
      for (const call of readings.filter((it) => it.status === 200)) {
        const [, title] = call.text.match(/<title>(.*?)<\/title>/s);
        if (!PAGE_TITLES[decision].test(title.trim())) {
          yield `the page says "${title}" after "${decision}": ${call}`;
        }
      }
    }
    for (const call of calls) {
      if (call.sent > call.presented?.ended && (call.json.active || call.json.access_token)) {
        yield `the server took an ended token: ${call}`;
      }
    }
  },

  *"nothing ended was accepted later than the stated bound"(run) {
    for (const { call, lateness } of acceptedAfterEnding(run)) {
      if (lateness > ENDING_BOUND_MS) {
        yield `sent ${seconds(lateness)} s after its token ended: ${call}`;
      }
    }
  },

  *"failures showed as 5xx, never as 4xx, and service came back by itself"({ calls, mishaps }) {
    for (const call of calls) {
      if (call.isRefused && !call.mayBeRefused?.(call)) {
        yield `refused without cause: ${call}`;
      }
      const wasDown = ({ from, until }) => from <= call.answered && call.sent <= until;
      if (call.status === 0 && !call.node.outages.some(wasDown)) {
        yield `no answer from a node that was not killed: ${call}`;
      }
    }
    yield* mishaps;
  },
};

/** What was done from the first fault on. A run in which any count is 0 has shown too little. */
export function workDone({ calls, shop, forge, holders, firstFault }) {
  const served = servedByCall(shop);
  const during = calls.filter((call) => call.answered > firstFault);
  const count = (test) => during.filter(test).length;
  const done = (what) => count((call) => call.what === what && !call.hasFailed && !call.isRefused);
  const isLate = (call) => call.sent > call.token?.ended + ENDING_BOUND_MS;
  return {
    requests: during.length,
    "requests that a fault failed": count((call) => call.hasFailed && !call.json.shop),
    logins: done("log in"),
    approvals: done("approve"),
    denials: done("deny"),
    "tokens collected by polling": count(
      (call) => call.what === "collect" && call.json.access_token,
    ),
    "tokens collected on a stream": count(
      (call) => call.what === "wait on a stream" && call.json.access_token,
    ),
    "second collections refused": count(
      (call) => call.what === "collect" && call.json.error === "invalid_grant",
    ),
    "one-use tokens used": count((call) => call.token?.isOneUse && served(call).length > 0),
    "second uses refused": count((call) => call.token?.isOneUse && call.status === 401),
    "orders billed": count((call) => served(call).some((entry) => entry.billed > 0)),
    "orders refused for their budget": count((call) => call.what === "order" && call.json.sayso_remaining),
    payments: done("pay"),
    "payments refused for their allowance": count((call) => call.what === "pay" && call.isRefused),
    refunds: done("refund"),
    "calls with an account": holders.reduce((sum, it) => sum + it.served, 0),
    refreshes: forge.refreshes,
    tasks: done("narrow"),
    withdrawals: done("withdraw"),
    completions: done("complete"),
    revocations: done("revoke"),
    "ended tokens refused after the bound": count((call) => isLate(call) && call.isRefused),
  };
}

/** Measured to when a request was sent, so that a slow machine cannot make one look late. */
export function acceptedAfterEnding({ calls, shop }) {
  const served = servedByCall(shop);
  return calls
    .filter((call) => call.sent > call.token?.ended && served(call).length > 0)
    .map((call) => ({ call, lateness: call.sent - call.token.ended }));
}

export function seconds(ms) {
  return (ms / 1000).toFixed(1);
}

function servedByCall({ served }) {
  const byId = new Map();
  served.forEach((entry) => byId.set(entry.callId, [...(byId.get(entry.callId) ?? []), entry]));
  return (call) => byId.get(call.id) ?? [];
}
