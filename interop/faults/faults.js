// The faults. Each does its harm to `node` or to the whole cluster, waits, and undoes it.

import { setTimeout as pause } from "node:timers/promises";

async function kill(nodes, random) {
  await Promise.all(nodes.map((node) => node.kill()));
  await pause(random.between(0, 1000));
  await Promise.all(nodes.map((node) => node.start()));
}

/** If no refresh comes, as while every account waits out a lease, they are killed all the same. */
async function killAtRefresh(nodes, forge, random) {
  const hasRotated = random.oneIn(2);
  let release;
  const killed = new Promise((done) => (release = done));
  const arrival = new Promise((arrived) => {
    forge.beforeAnswer = () => (arrived(), killed);
  });
  await Promise.race([arrival, pause(3000)]);
  await Promise.all(nodes.map((node) => node.kill()));
  release(hasRotated);
  await pause(random.between(0, 1000));
  forge.beforeAnswer = undefined;
  await Promise.all(nodes.map((node) => node.start()));
}

async function restart(postgres, mode, random) {
  await postgres.stop(mode);
  await pause(random.between(0, 1500));
  await postgres.start();
}

async function cut(relay, harm, ms) {
  harm(relay);
  await pause(ms);
  relay.mend();
}

const ON_SQLITE = {
  "node killed": ({ node, random }) => kill([node], random),
  "killed during a refresh": ({ nodes, forge, random }) => killAtRefresh(nodes, forge, random),
};

// A silent or slow link outlasts the time for which an ended token may pass.
const ON_POSTGRES = {
  ...ON_SQLITE,
  "both nodes killed": ({ nodes, random }) => kill(nodes, random),
  "PostgreSQL restarted": ({ postgres, random }) => restart(postgres, "fast", random),
  "PostgreSQL crashed": ({ postgres, random }) => restart(postgres, "immediate", random),
  "link broken": ({ node, random }) =>
    cut(node.relay, (it) => it.refuse(), random.between(200, 2000)),
  "link silent": ({ node, random }) =>
    cut(node.relay, (it) => it.silence(), random.between(6500, 8000)),
  "link slow": ({ node }) => cut(node.relay, (it) => it.delayAnswers(3500), 7000),
};

export function faultsFor({ postgres }) {
  return Object.entries(postgres ? ON_POSTGRES : ON_SQLITE);
}
