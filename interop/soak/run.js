// Steady load on the real binary. Fails unless memory and tables level off. See docs/internals/testing.md.

import { once } from "node:events";
import { renameSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";

import { deploy } from "../support/deployment.js";
import { PlainAgent, PlainPerson } from "../support/plain.js";
import { freePorts, Program, stopPrograms, temporaryDirectory } from "../support/programs.js";
import { judge, sampler } from "./levels.js";
import { REDIRECT_URI, round } from "./load.js";

const ROUNDS = 300;
const ROUND_MS = 2000;
/** Charges are kept for 40 days, which must pass early in the run. */
const HOURS_PER_ROUND = 12;
const USER = { username: "alice", password: "correct horse battery" };

const MORE = `
[[api.route]]
match = "GET /products/{sku}"
safe = true

[server.lifetimes]
refresh_token = 7200
work = 7200

[operation]
keep_records_days = 1
`;

function shop(request, response) {
  if (request.method === "GET") {
    const price = request.url.endsWith("laptop") ? "899.00" : "25.00";
    response.end(JSON.stringify({ name: "Thing", price, currency: "USD", category: "things" }));
  } else {
    request.toArray().then((body) => {
      response.writeHead(body.join("").includes("sold-out") ? 409 : 201).end();
    });
  }
}

/** libfaketime adds this file's offset to the server's time of day. Its timers run as usual. */
const offsetFile = join(temporaryDirectory(), "offset");
const FAKETIME = [
  "env",
  "LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1",
  `FAKETIME_TIMESTAMP_FILE=${offsetFile}`,
  "FAKETIME_NO_CACHE=1",
  "FAKETIME_DONT_FAKE_MONOTONIC=1",
];

function setClockAhead(hours) {
  writeFileSync(`${offsetFile}.new`, `+${hours}h\n`);
  renameSync(`${offsetFile}.new`, offsetFile);
}

/** Pruning would distrust the clock's jumps for a day. */
function vouchForClock(database, hours) {
  const vouch = `UPDATE pruning_clock SET certain = ${Date.now() + hours * 3_600_000}`;
  return new Program("sqlite3", ["-cmd", ".timeout 5000", database, vouch]).output();
}

async function soak() {
  const ports = await freePorts();
  const [upstream, issuer, resource] = ports.map((port) => `http://127.0.0.1:${port}`);
  await once(createServer(shop).unref().listen(ports[0], "127.0.0.1"), "listening");
  setClockAhead(0);
  // Otherwise the allocator may keep a password hash's 32 MiB for minutes.
  const under = [...FAKETIME, "MIMALLOC_PURGE_DELAY=0"];
  const setup = { issuer, resource, upstream, user: USER, more: MORE, under };
  const { server, addAgent, directory } = await deploy("docs/guides/budgets.md", setup);
  if (server.stderr.includes("LD_PRELOAD")) {
    throw new Error(`install Debian's faketime:\n${server.stderr}`);
  }
  const agent = new PlainAgent(setup, await addAgent("Shopper", "--redirect-uri", REDIRECT_URI));
  const parties = { agent, person: new PlainPerson(issuer, USER) };
  const database = join(directory, "sayso.db");
  const sample = await sampler(server.child.pid, database);

  const samples = [];
  const began = performance.now();
  for (let number = 0; number < ROUNDS; number++) {
    setClockAhead(number * HOURS_PER_ROUND);
    await vouchForClock(database, number * HOURS_PER_ROUND);
    await round(parties, number);
    await pause(Math.max(0, began + (number + 1) * ROUND_MS - performance.now()));
    samples.push(await sample());
    if (number % 30 === 29) {
      console.log(`round ${number + 1}: ${samples.at(-1)["resident KiB"]} KiB resident`);
    }
  }
  console.log(`${ROUNDS} rounds in ${Math.round((performance.now() - began) / 1000)} s`);
  return judge(samples);
}

const figures = await soak().finally(stopPrograms);
console.table(figures.filter(({ verdict }) => verdict !== "history"));
console.table(figures.filter(({ verdict }) => verdict === "history"));
process.exitCode = figures.some(({ verdict }) => verdict === "GROWS") ? 1 : 0;
