// Runs server-everything's task tool as one caller, while another tries to see the task.
// Usage: node tasks.js URL OWNERS_KEY OTHERS_KEY
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { CallToolResultSchema, ElicitRequestSchema, TaskStatusNotificationSchema } from "@modelcontextprotocol/sdk/types.js";

const [url, ...keys] = process.argv.slice(2);

async function connect(key) {
  const client = new Client({ name: "e2e", version: "1" }, { capabilities: { elicitation: {} } });
  const heard = [];
  client.setNotificationHandler(TaskStatusNotificationSchema, ({ params }) => void heard.push(params.status));
  client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
    heard.push("question");
    const [name, field] = Object.entries(params.requestedSchema.properties)[0];
    return { action: "accept", content: { [name]: field.oneOf[0].const } };
  });
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${key}` } } }));
  await client.listTools();
  return { tasks: client.experimental.tasks, heard, close: () => client.close() };
}

const [owner, other] = await Promise.all(keys.map(connect));
const listed = async ({ tasks }) => (await tasks.listTasks()).tasks.map((task) => task.taskId);
const call = { name: "simulate-research-query", arguments: { topic: "python", ambiguous: true } };
let last;
for await (last of owner.tasks.callToolStream(call, CallToolResultSchema, { task: { ttl: 60_000 } })) {
  if (last.type === "taskCreated") {
    const id = last.task.taskId;
    assert.deepEqual([await listed(owner), await listed(other)], [[id], []]);
    const notFound = { code: -32602, message: /this caller has not started it/ };
    await assert.rejects(other.tasks.getTask(id), notFound);
    await assert.rejects(other.tasks.getTaskResult(id, CallToolResultSchema), notFound);
    await assert.rejects(other.tasks.cancelTask(id), notFound);
  }
}
assert.equal(last.type, "result", last.error);
assert.match(last.result.content[0].text, /python/);
assert.ok(owner.heard.includes("working") && owner.heard.includes("question"), `heard ${owner.heard}`);
assert.deepEqual(other.heard, []);
await Promise.all([owner.close(), other.close()]);
console.log("all worked");
