// The nodes under test, set up with an operator's own commands.

import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { freePorts, Program, SAYSO, temporaryDirectory } from "../support/programs.js";
import { CALLBACK, forgeApi } from "./accounts.js";
import { Relay } from "./postgres.js";
import { PAYMENT_ROUTES } from "./payments.js";
import { ROUTES } from "./shop.js";

const USERNAMES = ["alice", "bob"];
const PASSWORD = "correct horse battery";

class Node {
  relay = new Relay();
  /** When it was killed, and when it listened again. */
  outages = [];
  programs = [];

  constructor(name, [server, gateway], config) {
    Object.assign(this, { name, ports: { server, gateway }, config });
  }

  url(part) {
    return `http://127.0.0.1:${this.ports[part]}`;
  }

  async start() {
    const program = new Program(SAYSO, ["serve", "--config", this.config]);
    this.programs.push(program);
    const stop = () => program.child.kill("SIGKILL");
    process.once("exit", stop);
    program.child.once("exit", () => process.off("exit", stop));
    for (const part of ["server", "gateway"]) {
      await program.serving(`${this.url(part)}/.well-known/sayso/live`);
    }
    if (this.outages.length > 0) {
      this.outages.at(-1).until = performance.now();
    }
  }

  async kill() {
    this.outages.push({ from: performance.now(), until: Infinity });
    this.programs.at(-1).child.kill("SIGKILL");
    await this.programs.at(-1).ended;
  }
}

/** Two nodes on `postgres`, or without it one on SQLite. Each runs both server and gateway. */
export async function startCluster(postgres, upstream, forge) {
  const directory = temporaryDirectory();
  const nodes = [];
  for (const name of postgres ? ["A", "B"] : ["A"]) {
    nodes.push(new Node(name, await freePorts(), join(directory, `${name}.toml`)));
  }
  const [issuer, resource] = [nodes[0].url("server"), nodes[0].url("gateway")];
  await new Program(SAYSO, ["init", directory, "--issuer", issuer]).output();
  for (const node of nodes) {
    const database = postgres ? await node.relay.listen(postgres.url) : "sayso.db";
    writeFileSync(node.config, configuration(node, { issuer, resource, database, upstream }) + forgeApi(resource, forge));
  }
  await Promise.all(nodes.map((node) => node.start()));

  const sayso = (args, input) =>
    new Program(SAYSO, [...args, "--json", "--config", nodes[0].config], { input }).json();
  const accounts = USERNAMES.map(async (username) => {
    await sayso(["user", "add", username, "--password-stdin"], PASSWORD);
    const client = await sayso(["client", "add", `Agent of ${username}`, "--owner", username, "--redirect-uri", CALLBACK]);
    return { username, password: PASSWORD, ...client };
  });
  const command = (...args) => new Program(SAYSO, [...args, "--config", nodes[0].config]).output();
  return { nodes, postgres, resource, command, accounts: await Promise.all(accounts) };
}

/** Faults leave prompts and logins unfinished, which must not add up to a 429 that is deserved. */
function configuration({ ports }, { issuer, resource, database, upstream }) {
  return `
issuer = "${issuer}"
database = "${database}"
master_key = { file = "master.key" }

[server]
listen = "127.0.0.1:${ports.server}"
lifetimes = { access_token = 3600, approval = 3600 }

[server.limits]
ignored_per_client = 100000
prompts_per_client = 100000
prompts_per_person = 100000
failed_logins_per_person = 100000
failed_logins_per_address = 100000
revocations_per_client = 100000

[gateway]
listen = "127.0.0.1:${ports.gateway}"

[[api]]
resource = "${resource}"
name = "Corner Shop"
upstream = "${upstream}"
${ROUTES}${PAYMENT_ROUTES}`;
}
