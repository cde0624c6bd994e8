// Runs a TypeScript SDK 1.x server that has an event store. Once it is told the gateway's URL,
// it calls itself through the gateway with a client of the same SDK, which resumes every stream that ends without a result.
// Usage: node resumable.js PORT, and then POST the URL to /run
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { InMemoryEventStore } from "@modelcontextprotocol/sdk/examples/shared/inMemoryEventStore.js";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { CallToolRequestSchema, ListToolsRequestSchema, McpError } from "@modelcontextprotocol/sdk/types.js";

const sessions = new Map();
let resumedAtServer = 0;

async function openSession() {
  const server = new Server({ name: "resumable", version: "1" }, { capabilities: { tools: {} } });
  server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: [] }));
  server.setRequestHandler(CallToolRequestSchema, ({ params }) => {
    if (params.name === "fail") throw new McpError(-32602, "no such thing");
    return { content: [] };
  });
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    eventStore: new InMemoryEventStore(),
    onsessioninitialized: (id) => sessions.set(id, transport),
  });
  await server.connect(transport);
  return transport;
}

async function run(url) {
  const errors = 5;
  const resumptions = [];
  const allResumed = Promise.withResolvers();
  const transport = new StreamableHTTPClientTransport(new URL(url), {
    reconnectionOptions: { initialReconnectionDelay: 10, maxReconnectionDelay: 10, reconnectionDelayGrowFactor: 1, maxRetries: 2 },
    fetch: async (address, init) => {
      const response = await fetch(address, init);
      if (new Headers(init.headers).has("last-event-id") && resumptions.push(response.status) === errors) allResumed.resolve();
      return response;
    },
  });
  const client = new Client({ name: "e2e", version: "1" });
  await client.connect(transport);
  for (let i = 0; i < errors; i++) await assert.rejects(client.callTool({ name: "fail" }), /no such thing/);
  await allResumed.promise;
  await client.callTool({ name: "work" });
  await client.close();
  assert.deepEqual(resumptions, Array(errors).fill(204));
  assert.equal(resumedAtServer, 0);
  console.log("all worked");
}

createServer(async (request, response) => {
  if (request.url === "/run") {
    await run(await text(request));
    return response.end();
  }
  if (request.headers["last-event-id"]) resumedAtServer++;
  await (sessions.get(request.headers["mcp-session-id"]) ?? (await openSession())).handleRequest(request, response);
}).listen(process.argv[2], "127.0.0.1");
