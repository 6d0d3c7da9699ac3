// A TLS proxy on loopback, in the place of a tunnel.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { createServer } from "node:https";
import { join } from "node:path";

import { Program, temporaryDirectory } from "./programs.js";

/** Gives its URL. Chromium finds every name below `localhost` on loopback. */
export async function startTunnel(port) {
  const directory = temporaryDirectory();
  const [cert, key] = ["cert.pem", "key.pem"].map((it) => join(directory, it));
  const options = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=phone.localhost";
  await new Program("openssl", [...options.split(" "), "-out", cert, "-keyout", key]).output();
  const server = createServer({ cert: readFileSync(cert), key: readFileSync(key) }, (incoming, outgoing) => {
    const headers = { ...incoming.headers, "x-forwarded-for": "203.0.113.7" };
    const onward = request({ host: "127.0.0.1", port, method: incoming.method, path: incoming.url, headers }, (answer) =>
      answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(onward.on("error", () => outgoing.destroy()));
  });
  await once(server.unref().listen(0, "127.0.0.1"), "listening");
  return `https://phone.localhost:${server.address().port}`;
}
