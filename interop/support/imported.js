// A gateway whose rules `sayso import` drafted, in a file that `include` names.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { Program, SAYSO, temporaryDirectory } from "./programs.js";

/**
 * `document` is the API's description as text, and `edit` is the operator's review of the draft.
 * Gives what `deploy` does, with the file of rules and a way to import again.
 */
export async function deployImported(format, document, options) {
  const { issuer, resource, upstream, user, edit } = options;
  const directory = temporaryDirectory();
  const [config, source, rules] = ["sayso.toml", "source", "api.toml"].map((name) =>
    join(directory, name),
  );
  const sayso = (args, input) => new Program(SAYSO, [...args, "--config", config], { input });
  const draft = (text, ...flags) => {
    writeFileSync(source, text);
    const places = ["--upstream", upstream, "--resource", resource];
    return sayso(["import", format, source, ...places, ...flags]).output();
  };

  await new Program(SAYSO, ["init", directory, "--issuer", issuer]).output();
  writeFileSync(rules, edit(await draft(document)));
  writeFileSync(config, `include = ["api.toml"]\n${readFileSync(config, "utf8")}`);
  await sayso(["user", "add", user.username, "--password-stdin"], user.password).output();
  const server = sayso(["serve"]);
  await server.serving(resource);
  const addAgent = (name, ...flags) =>
    sayso(["client", "add", name, "--owner", user.username, "--json", ...flags]).json();
  return { server, addAgent, directory, sayso, rules, draft };
}
