// `sayso demo --serve`, with its first person and her agent.

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

import { agent } from "./agent.js";
import { Program, SAYSO, freePorts, temporaryDirectory } from "./programs.js";

/** The shortest that the server gives a person to decide. */
export const SHORTEST_TIMEOUT = 5;

export async function startDemo() {
  const directory = temporaryDirectory();
  const [port] = await freePorts();
  const ready = join(directory, "demo.json");
  const args = ["demo", "--serve", "--tls", "--dir", directory, "--port", port];
  await new Program(SAYSO, args).until(() => existsSync(ready));

  const demo = JSON.parse(readFileSync(ready, "utf8"));
  const send = agent(demo, demo.agents[0]);
  return {
    ...demo,
    user: demo.users[0],
    send,
    book(fields, timeout) {
      const body = { restaurant: "Luigi's", guests: 4, time: "Friday 19:30", ...fields };
      return send("POST", "/reservations", { body, timeout });
    },
  };
}
