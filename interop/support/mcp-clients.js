// The official MCP clients. Given only a URL, each registers itself and has `person` log in.
// Each gives `{ version, tools, call(name, args, onProgress), close() }`.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";

import * as v2 from "@modelcontextprotocol/client";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

import { Program, ROOT } from "./programs.js";

export const PYTHON = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "python/bin/python");
const INFO = { name: "interop", version: "1" };
const capabilities = { elicitation: { form: {} } };
const agree = () => ({ action: "accept", content: { agreed: true } });

async function consent(person, url) {
  await person.open(url);
  await person.linkAccount?.();
  await person.press("Approve");
  return new URL(person.page.url()).searchParams;
}

/** What an application gives the TypeScript clients: a callback, and a place to keep things. */
async function application() {
  const callback = createServer((_, response) => {
    response.writeHead(200, { connection: "close" }).end("Back");
  });
  await once(callback.unref().listen(0, "127.0.0.1"), "listening");
  const redirectUrl = `http://127.0.0.1:${callback.address().port}/callback`;
  const kept = {};
  return {
    kept,
    redirectUrl,
    clientMetadata: {
      client_name: "TypeScript client",
      redirect_uris: [redirectUrl],
      token_endpoint_auth_method: "none",
    },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => (kept.client = client),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => (kept.tokens = tokens),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => (kept.verifier = verifier),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: (discovery) => (kept.discovery = discovery),
    redirectToAuthorization: (url) => (kept.url = url.href),
  };
}

async function typescript(url, person, { Transport, Unauthorized, create, finish, call }) {
  const authProvider = await application();
  const [first, second] = [0, 1].map(() => new Transport(new URL(url), { authProvider }));
  await assert.rejects(create().connect(first), Unauthorized);
  await finish(first, await consent(person, authProvider.kept.url));
  const client = create();
  await client.connect(second);
  return {
    version: second.protocolVersion,
    tools: (await client.listTools()).tools.map((tool) => tool.name),
    call: (name, args, onProgress = () => {}) =>
      call(client, { name, arguments: args }, { onprogress: (it) => onProgress(it.message) }),
    close: () => client.close(),
  };
}

const VERSION_1 = {
  Transport: StreamableHTTPClientTransport,
  Unauthorized: UnauthorizedError,
  create() {
    const client = new Client(INFO, { capabilities });
    client.setRequestHandler(ElicitRequestSchema, agree);
    return client;
  },
  finish: (transport, params) => transport.finishAuth(params.get("code")),
  call: (client, params, options) => client.callTool(params, undefined, options),
};

const VERSION_2 = {
  Transport: v2.StreamableHTTPClientTransport,
  Unauthorized: v2.UnauthorizedError,
  create() {
    const client = new v2.Client(INFO, { capabilities, versionNegotiation: { mode: "auto" } });
    client.setRequestHandler("elicitation/create", agree);
    return client;
  },
  finish: (transport, params) => transport.finishAuth(params),
  call: (client, params, options) => client.callTool(params, options),
};

async function python(url, person) {
  const script = join(import.meta.dirname, "mcp_client.py");
  const program = new Program(PYTHON, [script, url], { keepInput: true });
  const lines = createInterface({ input: program.child.stdout })[Symbol.asyncIterator]();
  async function result(onProgress) {
    for (;;) {
      const { value, done } = await lines.next();
      assert.ok(!done, program.stderr);
      const event = JSON.parse(value);
      if ("result" in event) {
        return event.result;
      }
      await ("open" in event ? consent(person, event.open) : onProgress?.(event.progress));
    }
  }
  return {
    ...(await result()),
    call(name, args, onProgress) {
      program.child.stdin.write(`${JSON.stringify([name, args])}\n`);
      return result(onProgress);
    },
    close() {
      program.child.stdin.end();
      return program.output();
    },
  };
}

/** `newest` is the last revision that each speaks. */
export const CLIENTS = [
  { name: "TypeScript 1", newest: "2025-11-25", connect: (...it) => typescript(...it, VERSION_1) },
  { name: "TypeScript 2", newest: "2026-07-28", connect: (...it) => typescript(...it, VERSION_2) },
  { name: "Python", newest: "2026-07-28", connect: python },
];

/** The words of a result, which must be an error if and only if `isError`. */
export function words(result, isError = false) {
  assert.equal(Boolean(result.isError), isError, JSON.stringify(result));
  return result.content[0].text;
}

export function linkIn(text) {
  return text.match(/http\S+/)[0];
}

/** Begins a call, and opens the page that its first progress notice names. */
export async function beginHeld(client, person, name, args) {
  let result;
  const notice = await new Promise((onProgress, fail) => {
    result = client.call(name, args, onProgress);
    result.then((early) => fail(new Error(`not held: ${JSON.stringify(early)}`)), fail);
  });
  await person.open(linkIn(notice));
  return { result };
}
