// A gateway set up by an operator's own steps, from the first configuration on a page of the manual.

import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";

import { Program, ROOT, SAYSO, temporaryDirectory } from "./programs.js";

/**
 * `page` can end in `#` and a heading's text, to take the first configuration below that heading.
 * `types` and `policy` are paths in this repository, `edit` changes the page's configuration,
 * `more` is added to it, and `under` is a command that runs the server. Gives the server, and a way
 * to add an agent.
 */
export async function deploy(page, options) {
  const { issuer, resource, upstream, user, types = [], more = "", under = [] } = options;
  const { policy, manager, edit = (api) => api } = options;
  const directory = temporaryDirectory();
  const config = join(directory, "sayso.toml");
  const sayso = (args, input) => new Program(SAYSO, [...args, "--config", config], { input });
  await new Program(SAYSO, ["init", directory, "--issuer", issuer]).output();

  const [source, heading] = page.split("#");
  const manual = readFileSync(join(ROOT, source), "utf8");
  const [, example] = (heading ? manual.split(`# ${heading}\n`)[1] : manual).match(/```toml(.*?)```/s);
  const api = example
    .replace("http://127.0.0.1:8401", resource)
    .replace("http://127.0.0.1:3000", upstream);
  types.forEach((path) => copyFileSync(join(ROOT, path), join(directory, basename(path))));
  const listed = `types = ${JSON.stringify(types.map((path) => basename(path)))}\n`;
  const rules = policy ? `\npolicy = ${JSON.stringify(join(ROOT, policy))}` : "";
  const initial = readFileSync(config, "utf8").replace(/^\[server\]$/m, (table) => table + rules);
  writeFileSync(config, listed + initial + (await edit(api, directory)) + more);

  await sayso(["user", "add", user.username, "--password-stdin"], user.password).output();
  if (manager) {
    await sayso(["user", "add", manager.username, "--password-stdin"], manager.password).output();
    await sayso(["user", "set", manager.username, "--group", "managers"]).output();
  }
  const [file, ...args] = [...under, SAYSO, "serve", "--config", config];
  const server = new Program(file, args);
  await server.serving(resource);
  const addAgent = (name, ...flags) =>
    sayso(["client", "add", name, "--owner", user.username, "--json", ...flags]).json();
  return { server, addAgent, directory, sayso };
}
