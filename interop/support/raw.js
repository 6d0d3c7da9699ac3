// Requests and WebSocket frames that no client library would send.

import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:net";

import { PATIENCE_MS } from "./programs.js";

/** Sends the start of a request and never its end. Gives the status of the answer. */
export async function unfinished(origin, start) {
  const { hostname, port } = new URL(origin);
  const socket = connect(port, hostname);
  socket.write(start);
  const [answer] = await once(socket, "data", { signal: AbortSignal.timeout(PATIENCE_MS) });
  socket.destroy();
  return Number(answer.toString().split(" ")[1]);
}

export function head(url, headers) {
  const { host, pathname } = new URL(url);
  const lines = Object.entries({ host, ...headers }).map(([name, value]) => `${name}: ${value}`);
  return [`POST ${pathname} HTTP/1.1`, ...lines].join("\r\n");
}

export const FRAME = { text: 0x81, firstPart: 0x01, nextPart: 0x00, ping: 0x89 };
const CLOSE = Buffer.of(0x88, 2);

/** A frame of zeros that announces `length` bytes and has `sent` of them. */
export function frame(kind, length, sent = length) {
  const long = Buffer.alloc(9, 0xff);
  long.writeBigUInt64BE(BigInt(length), 1);
  const size = length < 126 ? Buffer.of(0x80 | length) : long;
  const mask = Buffer.alloc(4);
  return Buffer.concat([Buffer.of(kind), size, mask, Buffer.alloc(sent)]);
}

/** Waits for a step on a WebSocket and sends `frames`. Gives the code with which it is closed. */
export async function closeCode(agent, step, frames) {
  const headers = {
    authorization: agent.basic,
    connection: "upgrade",
    upgrade: "websocket",
    "sec-websocket-key": btoa("sixteen letters!"),
    "sec-websocket-protocol": "aauth.agent-flow",
    "sec-websocket-version": "13",
  };
  const url = `${agent.issuer}/agent/socket?request_code=${step.request_code}`;
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const [, socket, first] = await once(request(url, { headers }).end(), "upgrade", { signal });
  socket.write(Buffer.concat(frames));
  let received = first;
  while (!received.subarray(0, -2).includes(CLOSE)) {
    received = Buffer.concat([received, ...(await once(socket, "data", { signal }))]);
  }
  socket.destroy();
  return received.readUInt16BE(received.indexOf(CLOSE) + 2);
}
