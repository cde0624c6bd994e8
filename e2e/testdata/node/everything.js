// Uses server-everything through the gateway, before and after its process is killed.
// Usage: node everything.js URL TOOL_PREFIX
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { CreateMessageRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [url, prefix] = process.argv.slice(2);
const client = new Client({ name: "e2e", version: "1" }, { capabilities: { sampling: {} } });
client.setRequestHandler(CreateMessageRequestSchema, () => ({ model: "m", role: "assistant", content: { type: "text", text: "sampled" } }));
const transport = new StreamableHTTPClientTransport(new URL(url));
await client.connect(transport);
const session = transport.sessionId;
const call = async (name, args, options) => (await client.callTool({ name: prefix + name, arguments: args }, undefined, options)).content[0].text;

// Returns the id of the server's process.
async function useEachFeature() {
  assert.ok((await client.listTools()).tools.some((tool) => tool.name === `${prefix}echo`));
  assert.match(await call("echo", { message: "hello" }), /hello/);
  const progress = [];
  await call("trigger-long-running-operation", { duration: 0.3, steps: 3 }, { onprogress: (event) => progress.push(event.progress) });
  assert.deepEqual(progress.slice(0, 2), [1, 2]);
  assert.match(await call("trigger-sampling-request", { prompt: "?" }), /sampled/);
  const [resource] = (await client.listResources()).resources;
  assert.ok((await client.readResource({ uri: resource.uri })).contents.length > 0);
  return Number(JSON.parse(await call("get-env", {})).OWN_PID);
}

const first = await useEachFeature();
process.kill(first, "SIGKILL");
for (let alive = true; alive; await new Promise((resume) => setTimeout(resume, 10))) {
  try {
    process.kill(first, 0);
  } catch {
    alive = false;
  }
}
const second = await useEachFeature();
assert.notEqual(second, first);
assert.equal(transport.sessionId, session);
await client.close();
console.log(`all worked, in process ${second}`);
