// The fault suite's command. See docs/internals/testing.md.

import { randomInt } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";

import { ROOT, stopPrograms } from "../support/programs.js";
import { openForge } from "./accounts.js";
import { acceptedAfterEnding, PROPERTIES, seconds, workDone } from "./checks.js";
import { startCluster } from "./cluster.js";
import { startPostgres } from "./postgres.js";
import { Random } from "./random.js";
import { Run } from "./run.js";
import { openShop } from "./shop.js";

const DATABASES = ["postgres", "sqlite"];
const SHOWN_BREACHES = 5;

function readFlags() {
  const options = {
    seed: { type: "string", default: String(randomInt(1e9)) },
    faults: { type: "string", default: "8" },
    database: { type: "string", multiple: true, default: DATABASES },
  };
  const { seed, faults, database } = parseArgs({ options }).values;
  if (!/^[1-9]\d*$/.test(faults)) {
    throw new Error("--faults must be a whole number above 0");
  }
  if (!database.every((it) => DATABASES.includes(it))) {
    throw new Error(`--database must be ${DATABASES.join(" or ")}`);
  }
  return { seed, faults: Number(faults), databases: [...new Set(database)] };
}

async function perform(database, postgres, { seed, faults }) {
  const random = new Random(seed).fork(database);
  const shop = await openShop(random.fork("shop"));
  const forge = await openForge();
  const engine = database === "postgres" ? postgres : undefined;
  const cluster = await startCluster(engine, shop.url, forge.url);
  const run = new Run({
    cluster,
    shop,
    forge,
    random,
    log: (line) => console.log(`${database}: ${line}`),
  });
  await run.perform(faults);
  return run;
}

/** Prints the counts and the verdicts, and says whether all is well. */
function report(database, run) {
  console.log(`\n${database}`);
  const row = (value, label) => console.log(`${String(value).padStart(8)}  ${label}`);
  for (const name of new Set(run.faults.map((it) => it.name).sort())) {
    row(run.faults.filter((it) => it.name === name).length, name);
  }
  const work = workDone(run);
  Object.entries(work).forEach(([label, count]) => row(count, label));
  row(run.holders.reduce((sum, it) => sum + it.lapses, 0), "accounts that lapsed, and were linked again");
  const longest = (times) => `${seconds(times.reduce((a, b) => Math.max(a, b), 0))} s`;
  row(
    longest(acceptedAfterEnding(run).map((it) => it.lateness)),
    "longest that an ended token passed",
  );
  row(longest(run.faults.map((it) => it.recovery)), "longest until every node served again");

  const verdicts = Object.entries(PROPERTIES).map(([name, check]) => [name, [...check(run)]]);
  const missing = Object.keys(work).filter((label) => work[label] === 0);
  verdicts.push(["work of each kind was done", missing.map((label) => `no ${label}`)]);
  for (const [name, breaches] of verdicts) {
    row(
      breaches.length > 0 ? "FAILED" : "ok",
      breaches.length > 0 ? `${name} (${breaches.length})` : name,
    );
    breaches.slice(0, SHOWN_BREACHES).forEach((breach) => row("", `- ${breach}`));
  }
  return verdicts.every(([, breaches]) => breaches.length === 0);
}

function saveRecords(folder, { calls, cluster }) {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "calls.log"), calls.join("\n"));
  for (const { name, programs } of cluster.nodes) {
    writeFileSync(join(folder, `node-${name}.log`), programs.map((it) => it.stderr).join(""));
  }
  console.log(`The calls and the nodes' logs are in ${folder}`);
}

let flags;
try {
  flags = readFlags();
} catch (error) {
  console.error(error.message);
  process.exit(2);
}
// An exit stops the nodes and PostgreSQL, which dying of the signal would not.
process.once("SIGINT", () => process.exit(130)).once("SIGTERM", () => process.exit(143));
console.log(`seed ${flags.seed}, ${flags.faults} faults on each database`);
const postgres = flags.databases.includes("postgres") ? await startPostgres() : undefined;
try {
  const runs = await Promise.all(flags.databases.map((it) => perform(it, postgres, flags)));
  for (const [at, database] of flags.databases.entries()) {
    if (!report(database, runs[at])) {
      saveRecords(join(ROOT, "target", "faults", database), runs[at]);
      process.exitCode = 1;
    }
  }
  console.log(`\nseed ${flags.seed} ${process.exitCode ? "failed" : "passed"}`);
} finally {
  await stopPrograms();
  await postgres?.remove();
}
