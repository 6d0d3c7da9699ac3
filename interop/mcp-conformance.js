// The MCP project's conformance suite, on its authorization server scenarios. It needs Node.js 22,
// so it has a stage of its own.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { Person, stopAll } from "./support/browser.js";
import { startDemo } from "./support/demo.js";
import { register } from "./support/oauth.js";
import { Program, ROOT, freePorts, temporaryDirectory } from "./support/programs.js";

const SUITE = join(ROOT, "node_modules/@modelcontextprotocol/conformance/dist/index.js");

after(stopAll);

test("a client that registered itself passes every check, with no warning", async () => {
  const [demo, results] = [await startDemo(), temporaryDirectory()];
  const [port] = await freePorts();
  const client = await register(demo);
  const args = [
    ...[SUITE, "authorization", "--url", demo.issuer, "--resource", demo.resource],
    ...["--client-id", client.clientMetadata().client_id, "--port", port, "--output-dir", results],
  ];
  const suite = new Program(process.execPath, args, { env: { NODE_EXTRA_CA_CERTS: demo.ca } });

  const [url] = await suite.until(() => suite.stdout.match(/^https:\S+\/authorize\?\S+$/m));
  const person = await Person.at(demo.user);
  await person.open(url);
  await person.press("Approve");
  await suite.ended;
  assert.equal(suite.child.exitCode, 0, suite.stdout + suite.stderr);

  const files = readdirSync(results, { recursive: true }).filter((it) => it.endsWith("checks.json"));
  const checks = files.flatMap((file) => JSON.parse(readFileSync(join(results, file), "utf8")));
  assert.deepEqual(Object.fromEntries(checks.map(({ id, status }) => [id, status])), {
    "authorization-server-metadata": "SUCCESS",
    "authorization-server-metadata-cimd": "SUCCESS",
    "authorization-code-grant": "SUCCESS",
  });
});
