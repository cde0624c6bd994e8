// Makes a write outside the client's roots the first call of each of several sessions with server-filesystem.
// Usage: node roots.js URL DIRECTORY, where the server is allowed DIRECTORY, and the roots are its folder "inner".
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ListRootsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [url, directory] = process.argv.slice(2);
const withoutStream = (address, init) => (init.method === "GET" ? new Response(null, { status: 405 }) : fetch(address, init));

async function trySession({ hasStream, setsLevel, answersAfter }) {
  const client = new Client({ name: "e2e", version: "1" }, { capabilities: { roots: {} } });
  client.setRequestHandler(ListRootsRequestSchema, async () => {
    await sleep(answersAfter); // a slow client
    return { roots: [{ uri: pathToFileURL(join(directory, "inner")).href }] };
  });
  const transport = new StreamableHTTPClientTransport(new URL(url), { fetch: hasStream ? fetch : withoutStream });
  await client.connect(transport);
  if (setsLevel) {
    await client.setLoggingLevel("info"); // the gateway repeats this as soon as it has opened the upstream session
  }
  const write = (path) => client.callTool({ name: "files__write_file", arguments: { path, content: "x" } });
  const outside = join(directory, "outside.txt");
  await write(outside);
  assert.ok(!existsSync(outside), `it wrote outside the roots: ${JSON.stringify({ hasStream, setsLevel, answersAfter })}`);
  assert.ok(!(await write(join(directory, "inner", "inside.txt"))).isError);
  await transport.terminateSession();
  await client.close();
}

for (const hasStream of [true, false]) {
  for (const setsLevel of [false, true]) {
    for (const answersAfter of [0, 300]) {
      await trySession({ hasStream, setsLevel, answersAfter });
    }
  }
}
console.log("the roots held");
