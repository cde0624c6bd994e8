// Uses the reference server through the gateway with an official TypeScript client.
// Usage: node client.js v1|v2 URL EXPECTED_REVISION [SERVER_REVISION [TOOL_PREFIX]]
import assert from "node:assert/strict";

const [sdk, url, revision, server = revision, prefix = ""] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport, ElicitRequestSchema } =
  sdk === "v2"
    ? await import("@modelcontextprotocol/client")
    : {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
        ...(await import("@modelcontextprotocol/sdk/types.js")),
      };

const client = new Client(
  { name: "e2e", version: "1" },
  { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: "auto" } },
);
client.setRequestHandler(sdk === "v2" ? "elicitation/create" : ElicitRequestSchema, () => ({
  action: "accept",
  content: { username: "tester", name: "tester", email: "t@example.com" },
}));
const call = (tool, options) => {
  const params = { ...tool, name: prefix + tool.name };
  return sdk === "v2" ? client.callTool(params, options) : client.callTool(params, undefined, options);
};

const transport = new StreamableHTTPClientTransport(new URL(url));
await client.connect(transport);
assert.equal(transport.protocolVersion, revision);
const errors = [];
client.onerror = (error) => errors.push(error);

assert.ok((await client.listTools()).tools.length > 0);
assert.ok((await client.readResource({ uri: "test://static-text" })).contents[0].text);

const progress = [];
await call({ name: "test_tool_with_progress" }, { onprogress: (event) => progress.push(event.progress) });
assert.deepEqual(progress, [0, 50, 100]);

const askingTool = server < "2026" ? { name: "test_elicitation", arguments: { message: "who?" } } : { name: "test_input_required_result_elicitation" };
assert.match((await call(askingTool)).content[0].text, /tester/);
assert.deepEqual(errors, []);

await transport.terminateSession();
await client.close();
console.log("all worked");
