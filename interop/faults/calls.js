// Sending requests to any node, as through a load balancer, and keeping a record of each.

import { request } from "node:http";
import { setTimeout as pause } from "node:timers/promises";

/** Ends a wait that would otherwise hang. */
export const PATIENCE_MS = 90_000;

/** One request and its answer. Its `status` is 0 if no whole answer came. */
class Call {
  sent = performance.now();
  answered = Infinity;
  status = 0;
  json = {};

  /** A stream has sent its 200 by the time it refuses. */
  get isRefused() {
    return this.status < 500 && (this.status >= 400 || "error" in this.json);
  }

  get hasFailed() {
    return this.status === 0 || this.status >= 500;
  }

  /** Whether it may have taken effect, for all that its sender can tell. */
  get mayHaveActed() {
    return !this.isRefused && this.failure !== "ECONNREFUSED";
  }

  expect(status) {
    if (this.status !== status) {
      throw new Error(`expected ${status}: ${this}`);
    }
    return this;
  }

  toString() {
    const { error = "", error_description: description = "" } = this.json;
    const answer = `${this.failure ?? this.status} ${error} ${description}`.trim();
    const times = [this.sent, this.answered].map((ms) => (ms / 1000).toFixed(2)).join(" to ");
    return `${this.id} (${this.what}, node ${this.node.name}, ${times} s) got ${answer}`;
  }
}

export class Sender {
  constructor(calls, nodes, random) {
    Object.assign(this, { calls, nodes, random });
  }

  /**
   * `notes` stay with the call for the checks. Among them, `mayBeRefused(call)` says whether a
   * refusal was deserved; it is asked after the run, when rival calls have their answers too.
   */
  async send(what, { part = "server", node = this.random.pick(this.nodes), ...message }, notes) {
    const call = Object.assign(new Call(), { id: `call/${this.calls.length}`, what, node }, notes);
    this.calls.push(call);
    call.among?.push(call);
    try {
      Object.assign(call, await exchange(node.url(part), call.id, message));
    } catch (error) {
      call.failure = error.code ?? error.name;
    }
    call.answered = performance.now();
    return call;
  }

  /** Repeats the request until it gets an answer that is not a failure. */
  insist(what, message, notes) {
    return retry(what, async () => {
      const call = await this.send(what, message, notes);
      return !call.hasFailed && call;
    });
  }
}

/** The first truthy result of `attempt`. */
export async function retry(what, attempt) {
  const deadline = performance.now() + PATIENCE_MS;
  while (performance.now() < deadline) {
    const result = await attempt();
    if (result) {
      return result;
    }
    await pause(200);
  }
  throw new Error(`${what}: no success in ${PATIENCE_MS / 1000} s`);
}

/** Each request has a connection of its own, so a broken one is never a stale one. */
async function exchange(origin, id, { path, form, json, headers }) {
  const body = form ? String(new URLSearchParams(form)) : JSON.stringify(json);
  const type = form ? "application/x-www-form-urlencoded" : "application/json";
  const options = {
    method: body ? "POST" : "GET",
    // The gateway forwards `User-Agent` and leaves it out of what is approved.
    headers: { "user-agent": id, ...(body && { "content-type": type }), ...headers },
    agent: false,
    signal: AbortSignal.timeout(PATIENCE_MS),
  };
  const response = await new Promise((resolve, reject) => {
    request(origin + path, options, resolve)
      .on("error", reject)
      .end(body);
  });
  const text = Buffer.concat(await response.toArray()).toString();
  return {
    status: response.statusCode,
    headers: response.headers,
    text,
    json: read(response, text),
  };
}

/** A JSON body, or the last event of a stream. */
function read({ headers }, text) {
  const type = headers["content-type"] ?? "";
  if (type.startsWith("text/event-stream")) {
    return JSON.parse([...text.matchAll(/^data: ?(.*)$/gm)].at(-1)?.[1] ?? "{}");
  }
  return type.startsWith("application/json") ? JSON.parse(text) : {};
}
