// Gitea on loopback, with SQLite and proxy authentication. It contacts no other host.

import { writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";

import { send } from "./plain.js";
import { Program, temporaryDirectory } from "./programs.js";

const GITEA = process.env.GITEA ?? "gitea";

const settings = (port) => `
RUN_MODE = prod
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true

[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${port}
ROOT_URL = http://127.0.0.1:${port}/
OFFLINE_MODE = true
DISABLE_SSH = true

[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL

[security]
INSTALL_LOCK = true

[service]
ENABLE_REVERSE_PROXY_AUTHENTICATION = true
ENABLE_REVERSE_PROXY_AUTHENTICATION_API = true
ENABLE_REVERSE_PROXY_AUTO_REGISTRATION = true

[attachment]
MAX_SIZE = 16

[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false

[cron.update_checker]
ENABLED = false

[log]
LEVEL = Warn
`;

/** Gives the program, and a way to call its API directly as a user, who is made on first use. */
export async function startGitea(port) {
  const home = temporaryDirectory();
  const config = join(home, "app.ini");
  writeFileSync(config, settings(port));
  // A package from conda-forge has its own git beside it.
  const path = process.env.GITEA ? [dirname(GITEA), process.env.PATH] : [process.env.PATH];
  const env = { HOME: home, PATH: path.join(delimiter) };
  const program = new Program(GITEA, ["web", "--work-path", home, "--config", config], { env });
  await program.serving(`http://127.0.0.1:${port}/api/healthz`);
  const as = (user) => (method, path, body) =>
    send(`http://127.0.0.1:${port}/api/v1${path}`, {
      method,
      headers: { "x-webauth-user": user, "content-type": "application/json" },
      body: JSON.stringify(body),
    });
  const addUser = ({ username, password }) => {
    const flags = ["--username", username, "--password", password, "--email", `${username}@example.com`];
    const place = ["--work-path", home, "--config", config, "--must-change-password=false"];
    return new Program(GITEA, ["admin", "user", "create", ...flags, ...place], { env }).output();
  };
  return { program, as, addUser };
}
