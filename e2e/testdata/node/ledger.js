// A stateful server on the TypeScript SDK, with the tools of the fault tests. It enters each write in the ledger at a URL.
// On SIGTERM it stops listening, and gives its calls a second to finish.
// Usage: node ledger.js PORT LEDGER_URL
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { CallToolRequestSchema, ElicitResultSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [port, ledger] = process.argv.slice(2);
const sessions = new Map();

async function callTool({ params }, { sendRequest }) {
  const { token, ms, bulk } = params.arguments;
  await fetch(ledger, { method: "POST", body: token });
  let said = token;
  if (params.name === "ask") {
    const question = { message: token, requestedSchema: { type: "object", properties: { token: { type: "string" } } } };
    said = (await sendRequest({ method: "elicitation/create", params: question }, ElicitResultSchema)).content.token;
  }
  await sleep(ms);
  return { content: [], token, said, bulk: token.repeat(bulk) };
}

async function openSession() {
  const server = new Server({ name: "ledger", version: "1" }, { capabilities: { tools: {} } });
  server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: ["write", "ask"].map((name) => ({ name, inputSchema: { type: "object" } })) }));
  server.setRequestHandler(CallToolRequestSchema, callTool);
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized: (id) => sessions.set(id, transport) });
  await server.connect(transport);
  return transport;
}

const listener = createServer(async (request, response) => {
  const id = request.headers["mcp-session-id"];
  const transport = id ? sessions.get(id) : await openSession();
  if (!transport) return response.writeHead(404).end();
  await transport.handleRequest(request, response);
}).listen(port, "127.0.0.1");

process.on("SIGTERM", () => {
  listener.close();
  setTimeout(() => process.exit(), 1000);
});
