// A server made with the official SDK, whose one tool asks the client a question.
// It speaks over its standard streams or, given a port, over HTTP: with sessions at /sessions.

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";

import { NodeStreamableHTTPServerTransport, toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, createMcpHandler, inputRequired } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const question = inputRequired.elicit({
  message: "Really?",
  requestedSchema: { type: "object", properties: { agreed: { type: "boolean" } } },
});

function create() {
  const server = new McpServer({ name: "launcher", version: "1" });
  server.registerTool("launch", {}, ({ mcpReq: { inputResponses } }) =>
    inputResponses?.sure?.content.agreed
      ? { content: [{ type: "text", text: "Launched" }] }
      : inputRequired({ inputRequests: { sure: question } }),
  );
  return server;
}

const sessions = new Map();

async function inSession(request, response) {
  let transport = sessions.get(request.headers["mcp-session-id"]);
  if (!transport) {
    transport = new NodeStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
    });
    await create().connect(transport);
  }
  await transport.handleRequest(request, response);
}

const [, , port] = process.argv;
if (port) {
  const stateless = toNodeHandler(createMcpHandler(create));
  const serve = (request, response) =>
    (request.url === "/sessions" ? inSession : stateless)(request, response);
  createServer(serve).listen(port, "127.0.0.1");
} else {
  serveStdio(create);
}
