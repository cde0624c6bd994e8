// Uses server-filesystem, server-memory, server-everything and an upstream with a sign-in, in one session.
// Each SIGUSR2 starts another round, for which the gateway may have been restarted.
// Usage: node laptop.js URL
import assert from "node:assert/strict";
import { on } from "node:events";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const signals = on(process, "SIGUSR2");
setTimeout(() => process.exit(1), 120_000); // also keeps the process alive between the rounds

const client = new Client({ name: "e2e", version: "1" });
const transport = new StreamableHTTPClientTransport(new URL(process.argv[2]));
await client.connect(transport);
const session = transport.sessionId;
assert.ok(session);

async function call(name, args) {
  const result = await client.callTool({ name, arguments: args });
  assert.ok(!result.isError, JSON.stringify(result));
  return JSON.stringify(result.content);
}

for (let round = 0; ; round++) {
  const names = (await client.listTools()).tools.map((tool) => tool.name);
  for (const name of ["files__read_text_file", "memory__read_graph", "all__echo", "tracker__write"]) {
    assert.ok(names.includes(name), `${name} is not in ${names}`);
  }
  assert.match(await call("files__read_text_file", { path: "note.txt" }), /in the project's root/);
  await call("memory__create_entities", { entities: [{ name: `round-${round}`, entityType: "test", observations: [] }] });
  assert.match(await call("memory__read_graph", {}), /round-0/);
  assert.match(await call("all__echo", { message: "hello" }), /hello/);
  await call("tracker__write", {});
  assert.equal(transport.sessionId, session);
  console.log(`round ${round} worked`);
  await signals.next();
}
