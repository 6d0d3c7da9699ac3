// The README's notes API with a high-risk route, under an issuer whose name allows passkeys.

import { Buffer } from "node:buffer";
import { once } from "node:events";
import { createServer } from "node:http";

import { agent } from "./agent.js";
import { deploy } from "./deployment.js";
import { freePorts } from "./programs.js";

const HIGH_RISK = `
[api.scope."notes.erase"]
title = "Erase folders"
description = "Remove a folder and all of its notes for good."
risk = "high"

[[api.route]]
match = "DELETE /folders/{name}"
ask = { scope = "notes.erase", reason = "Erase the folder {path.name}" }
`;

export const PASSKEYS_REQUIRED = "[server.login]\nrequire_passkeys = true\n";

/** `login` gives more configuration, from the issuer. `policy` is for `deploy`. */
export async function startNotes(user, { login = () => "", policy } = {}) {
  const ports = await freePorts();
  const [upstream, resource] = ports.map((port) => `http://127.0.0.1:${port}`);
  const issuer = `http://localhost:${ports[2]}`;
  const erased = [];
  const api = createServer(({ url }, response) => {
    erased.push(url.replace("/folders/", ""));
    response.writeHead(200, { connection: "close" }).end("{}");
  });
  await once(api.unref().listen(ports[0], "127.0.0.1"), "listening");

  const more = HIGH_RISK + (await login(issuer));
  const setup = { issuer, resource, upstream, user, policy, more };
  const { server, sayso } = await deploy("README.md", setup);
  const json = (...args) => sayso([...args, "--json"]).json();
  return {
    issuer,
    erased,
    sayso,
    stop: () => server.child.kill(),
    accounts: () => json("user", "list"),
    invite: async (name, ...flags) => (await json("user", "add", name, ...flags)).invitation,
    /** A function with which a new agent of `owner` asks to erase a folder. */
    async eraserFor(owner) {
      const client = await json("client", "add", "Tidier", "--owner", owner);
      const send = agent({ issuer, resource }, client);
      return (folder) => send("DELETE", `/folders/${encodeURIComponent(folder)}`);
    },
    /** How `name` had authenticated, by the signed record of their latest decision. */
    async authentication(name) {
      const lines = await sayso(["audit", "export", "--kind", "decision", "--user", name]).output();
      const [, claims] = JSON.parse(lines.trim().split("\n").at(-1)).evidence.split(".");
      const { method, fresh } = JSON.parse(Buffer.from(claims, "base64url")).authentication;
      return { method, fresh };
    },
  };
}
