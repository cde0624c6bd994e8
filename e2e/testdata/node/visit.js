// Visits servers with an official TypeScript client, all at once. At each it connects, lists the tools, and calls one twice.
// It prints one line of JSON with what each visit found.
// Usage: node visit.js v1|v2 '[{"url": URL, "prefix": TOOL_PREFIX, "seconds": TIMEOUT}, ...]'
const [sdk, visits] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } =
  sdk === "v2"
    ? await import("@modelcontextprotocol/client")
    : { ...(await import("@modelcontextprotocol/sdk/client/index.js")), ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")) };

async function listTools(client, options) {
  const names = new Set();
  const cursors = new Set();
  let cursor;
  do {
    cursors.add(cursor);
    const page = await client.listTools(cursor === undefined ? {} : { cursor }, options);
    for (const tool of page.tools) names.add(tool.name);
    cursor = page.nextCursor;
  } while (cursor !== undefined && !cursors.has(cursor));
  return [...names];
}

async function visit({ url, prefix, seconds }) {
  const options = { timeout: seconds * 1000 };
  const client = new Client({ name: "e2e", version: "1" }, { versionNegotiation: { mode: "auto", probe: { timeoutMs: options.timeout } } });
  const found = { tools: [], results: [] };
  let step = "connect";
  try {
    await client.connect(new StreamableHTTPClientTransport(new URL(url)), options);
    step = "list";
    const tools = await listTools(client, options);
    found.tools = tools.filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));
    const params = { name: prefix + "write", arguments: {} };
    for (step of ["call", "second call"]) {
      const result = await (sdk === "v2" ? client.callTool(params, options) : client.callTool(params, undefined, options));
      found.results.push(result.content[0].text);
    }
  } catch (error) {
    Object.assign(found, { failedAt: step, error: String(error).slice(0, 300) });
  }
  await client.close();
  return found;
}

const found = await Promise.all(JSON.parse(visits).map(visit));
process.stdout.write(`found ${JSON.stringify(found)}\n`, () => process.exit());
