// Lists all that /mcp offers with an official TypeScript client, and prints how many entries of each kind it has accepted.
// Usage: node listing.js v1|v2 legacy|auto URL
import assert from "node:assert/strict";

const [sdk, mode, url] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } =
  sdk === "v2"
    ? await import("@modelcontextprotocol/client")
    : { ...(await import("@modelcontextprotocol/sdk/client/index.js")), ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")) };

console.warn = () => {}; // ajv warns of each format that it does not know
const client = new Client({ name: "e2e", version: "1" }, mode === "auto" ? { versionNegotiation: { mode } } : {});
const transport = new StreamableHTTPClientTransport(new URL(url));
await client.connect(transport);

await client.listTools(); // a client remembers schemas by their $id, so its second listing may differ from its first
const { tools } = await client.listTools();
const counts = [
  tools,
  (await client.listPrompts()).prompts,
  (await client.listResources()).resources,
  (await client.listResourceTemplates()).resourceTemplates,
].map((list) => list.length);

function compiles(pattern) {
  try {
    return Boolean(new RegExp(pattern, "u"));
  } catch {
    return false;
  }
}
for (const { _meta, outputSchema } of tools.filter((tool) => tool.name.includes("__pattern"))) {
  assert.equal(Boolean(outputSchema), compiles(_meta.pattern), `the schema is kept exactly if its pattern compiles: ${_meta.pattern}`);
}

console.log(`accepted ${transport.protocolVersion} [${counts.join(" ")}]`);
await client.close();
