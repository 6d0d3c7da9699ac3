// Measuring a running server, and judging whether each figure has levelled off.

import { readFileSync, readdirSync } from "node:fs";

import { Program } from "../support/programs.js";

/** These are meant to grow, so they are reported and not judged. */
const HISTORY = ["signing_keys"];

const lowest = (values) => Math.min(...values);
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Pruning comes once a minute, so a table is judged by its lowest count, just after that. */
const TABLE = { level: lowest, allowed: (before) => before * 1.1 + 3 };
const RULES = {
  "resident KiB": { level: median, allowed: (before) => before + 1024 },
  "open files": { level: median, allowed: (before) => before + 5 },
};

export async function sampler(pid, database) {
  const query = (sql) =>
    new Program("sqlite3", ["-readonly", "-json", "-cmd", ".timeout 5000", database, sql]).json();
  const tables = await query("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name");
  const counts = tables.map(({ name }) => `(SELECT COUNT(*) FROM "${name}") AS "${name}"`);
  return async () => ({
    "resident KiB": Number(readFileSync(`/proc/${pid}/status`, "utf8").match(/RssAnon:\s*(\d+)/)[1]),
    "open files": readdirSync(`/proc/${pid}/fd`).length,
    ...(await query(`SELECT ${counts.join(", ")}`))[0],
  });
}

/** Compares the last three tenths of the samples with the three tenths before them. */
export function judge(samples) {
  const tenths = (from, to) =>
    samples.slice((samples.length * from) / 10, (samples.length * to) / 10);
  return Object.keys(samples[0]).map((name) => {
    const { level, allowed } = RULES[name] ?? TABLE;
    const of = (some) => some.map((sample) => sample[name]);
    const [before, after] = [level(of(tenths(4, 7))), level(of(tenths(7, 10)))];
    const verdict = HISTORY.includes(name)
      ? "history"
      : after <= allowed(before)
        ? "level"
        : "GROWS";
    return { name, before, after, peak: Math.max(...of(samples)), verdict };
  });
}
