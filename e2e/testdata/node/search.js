// Finds tools of the reference server and calls them, as a model would, with an official TypeScript client.
// Usage: node search.js v1|v2 URL with-questions|without-questions
import assert from "node:assert/strict";
import * as v2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [version, url, questions] = process.argv.slice(2);
const sdk = version === "v2" ? v2 : { Client, StreamableHTTPClientTransport };
const client = new sdk.Client({ name: "e2e", version: "1" }, { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: "auto" } });
client.setRequestHandler(version === "v2" ? "elicitation/create" : ElicitRequestSchema, () => ({ action: "accept", content: { username: "tester" } }));
const transport = new sdk.StreamableHTTPClientTransport(new URL(url));
await client.connect(transport);
assert.deepEqual((await client.listTools()).tools.map((tool) => tool.name), ["find_tools", "call_read_tool", "call_tool"]);

async function findAndCall(query, args, options) {
  const [best] = (await client.callTool({ name: "find_tools", arguments: { query } })).structuredContent.tools;
  const params = { name: "call_tool", arguments: { name: best.name, arguments: args } };
  const result = await (version === "v2" ? client.callTool(params, options) : client.callTool(params, undefined, options));
  assert.ok(!result.isError, JSON.stringify(result));
  return result.content[0].text;
}

assert.match(await findAndCall("simple text", {}), /simple text response/);
let progress = 0;
await findAndCall("tool with progress", {}, { onprogress: () => progress++ });
assert.ok(progress > 0);
if (questions === "with-questions") assert.match(await findAndCall("test_elicitation", { message: "Who?" }), /tester/);
console.log(`all worked in ${transport.protocolVersion}`);
await client.close();
