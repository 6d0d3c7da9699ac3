// Where notifications arrive: aiosmtpd, and an HTTP server for webhooks and push messages.

import { once } from "node:events";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";

import { Program, freePorts, temporaryDirectory } from "./programs.js";

export async function startReceiver() {
  const received = [];
  const server = createServer(async (request, response) => {
    received.push({ path: request.url, headers: request.headers, body: await buffer(request) });
    response.writeHead(201, { connection: "close" }).end();
  });
  await once(server.unref().listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${server.address().port}`, received };
}

/** It takes mail only after STARTTLS, and only up to `maxBytes`. */
export async function startMailServer(maxBytes = 100_000) {
  const [port] = await freePorts();
  const directory = temporaryDirectory();
  const [certificate, key, maildir] = ["cert.pem", "key.pem", "mail"].map((it) => join(directory, it));
  await new Program("openssl", [
    ..."req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=mail".split(" "),
    ..."-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE".split(" "),
    ...["-out", certificate, "-keyout", key],
  ]).output();
  const server = new Program("aiosmtpd", [
    ...["--nosetuid", "--listen", `127.0.0.1:${port}`, "--size", maxBytes],
    ...["--tlscert", certificate, "--tlskey", key],
    ...["--class", "aiosmtpd.handlers.Mailbox", maildir],
  ]);
  await server.until(() => {
    const socket = connect(port, "127.0.0.1");
    return once(socket, "data").then(() => socket.end("QUIT\r\n"), () => false);
  });
  const inbox = join(maildir, "new");
  const messages = () =>
    (existsSync(inbox) ? readdirSync(inbox) : []).map((it) => readFileSync(join(inbox, it), "utf8"));
  return { port, certificate, messages };
}

/** Runs in the page. A real subscription would need the browser vendor's push service. */
export function subscribeOnLoopback({ url, keys }) {
  const { PushManager, localStorage } = globalThis;
  const bytes = (text) => Uint8Array.fromBase64(text, { alphabet: "base64url" }).buffer;
  const current = () =>
    localStorage.key64 && {
      endpoint: `${url}/push/${localStorage.made}`,
      options: { applicationServerKey: bytes(localStorage.key64) },
      getKey: (name) => bytes(keys[name]),
      unsubscribe: async () => localStorage.removeItem("key64"),
    };
  PushManager.prototype.getSubscription = async () => current();
  PushManager.prototype.subscribe = async ({ applicationServerKey }) => {
    Object.assign(localStorage, { key64: applicationServerKey, made: Number(localStorage.made ?? 0) + 1 });
    return current();
  };
}
