// A PostgreSQL cluster of the suite's own, and the relay through which a node reaches it.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as pause } from "node:timers/promises";

export async function startPostgres() {
  const script = join(import.meta.dirname, "postgres.sh");
  const child = spawn(script, { stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(child, "exit");
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const answer = async () => {
    const { done, value } = await lines.next();
    if (done) {
      throw new Error("PostgreSQL could not be started or stopped");
    }
    return value;
  };
  const order = (line) => {
    child.stdin.write(`${line}\n`);
    return answer();
  };
  return {
    url: await answer(),
    stop: order,
    start: () => order("start"),
    remove() {
      child.stdin.end();
      return exited;
    },
  };
}

export class Relay {
  #sockets = new Set();
  #isRefusing = false;
  #answerDelayMs = 0;
  #open = Promise.resolve();
  #reopen = () => {};

  /** Gives the URL that leads to `database` through this relay. */
  async listen(database) {
    const url = new URL(database);
    const port = Number(url.port);
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (node) => {
      if (this.#isRefusing) {
        node.resetAndDestroy();
        return;
      }
      const postgres = connect({ host: "127.0.0.1", port, allowHalfOpen: true, noDelay: true });
      this.#carry(node, postgres, () => 0);
      this.#carry(postgres, node, () => this.#answerDelayMs);
    });
    await once(server.unref().listen(0, "127.0.0.1"), "listening");
    url.port = server.address().port;
    return url.href;
  }

  /** Breaks every connection, and each new one. */
  refuse() {
    this.#isRefusing = true;
    this.#sockets.forEach((socket) => socket.destroy());
  }

  /** Nothing gets through, not even a close. Like TCP, it delivers all of it once mended. */
  silence() {
    this.#open = new Promise((reopen) => (this.#reopen = reopen));
  }

  delayAnswers(ms) {
    this.#answerDelayMs = ms;
  }

  mend() {
    this.#isRefusing = false;
    this.#answerDelayMs = 0;
    this.#reopen();
  }

  #carry(from, to, delayMs) {
    let queue = Promise.resolve();
    const inOrder = (deliver) => {
      const due = delayMs() > 0 && pause(delayMs());
      queue = queue.then(async () => {
        await due;
        await this.#open;
        deliver();
      });
    };
    this.#sockets.add(from);
    from.on("data", (bytes) => inOrder(() => to.write(bytes)));
    from.on("end", () => inOrder(() => to.end()));
    from.on("error", () => inOrder(() => to.destroy()));
    from.on("close", () => this.#sockets.delete(from));
  }
}
