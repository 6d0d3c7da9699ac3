// Running the real programs, on loopback.

import { spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as pause } from "node:timers/promises";

export const ROOT = resolve(import.meta.dirname, "../..");
const BUILT = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "debug");
export const SAYSO = join(BUILT, "sayso");
export const REQUEST = join(BUILT, "examples", "request");

/** Ends a wait that would otherwise hang. */
export const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 60_000);

const running = new Set();

export class Program {
  stdout = "";
  stderr = "";

  constructor(file, args, { input, env, keepInput = false } = {}) {
    this.child = spawn(file, args, { env: { ...process.env, ...env } });
    this.child.stdout.setEncoding("utf8").on("data", (text) => (this.stdout += text));
    this.child.stderr.setEncoding("utf8").on("data", (text) => (this.stderr += text));
    if (!keepInput) {
      this.child.stdin.end(input);
    }
    running.add(this);
    this.ended = once(this.child, "close").finally(() => running.delete(this));
  }

  /** The first truthy result of `probe`. Fails if the program ends before there is one. */
  async until(probe) {
    const deadline = Date.now() + PATIENCE_MS;
    while (Date.now() < deadline) {
      const hasEnded = !running.has(this);
      const found = await probe();
      if (found) {
        return found;
      }
      if (hasEnded) {
        break;
      }
      await pause(25);
    }
    throw new Error(`${this.child.spawnfile} never got there:\n${this.stdout}${this.stderr}`);
  }

  /** Its standard output. Fails with its standard error unless it exits with 0. */
  async output() {
    await this.until(() => !running.has(this));
    if (this.child.exitCode !== 0) {
      throw new Error(this.stderr);
    }
    return this.stdout;
  }

  async json() {
    return JSON.parse(await this.output());
  }

  async serving(url) {
    await this.until(() => fetch(url, { method: "HEAD" }).catch(() => false));
  }
}

export async function stopPrograms() {
  for (const program of [...running].reverse()) {
    program.child.kill();
    await program.ended;
  }
}

const scratch = mkdtempSync(join(tmpdir(), "sayso-interop-"));
process.once("exit", () => rmSync(scratch, { recursive: true, force: true }));

export function temporaryDirectory() {
  return mkdtempSync(join(scratch, "run-"));
}

/** Three free ports in a row. They lie below the ephemeral range, so no connection takes one. */
export async function freePorts() {
  const first = randomInt(10_000, 20_000);
  const ports = [first, first + 1, first + 2];
  return (await Promise.all(ports.map(isFree))).every(Boolean) ? ports : freePorts();
}

function isFree(port) {
  return new Promise((answer) => {
    const server = createServer().once("error", () => answer(false));
    server.listen(port, "127.0.0.1", () => server.close(() => answer(true)));
  });
}
