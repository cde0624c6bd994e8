// Trying a tool. The page is an ordinary MCP client here, so the call is subject to the caller's rules, limits and account, and is in the history.

// callTool resolves to the text of the answer, and how long the call took. The arguments stay text, so that large numbers keep their digits.
async function callTool(upstream, tool, argumentsText, key) {
  const path = `/mcp/${upstream}`;
  const headers = { ...credentials(key), "Content-Type": "application/json", Accept: "application/json" };
  const post = (body, timeout) => send(path, { method: "POST", headers, body, timeout });
  const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "Breakwater dashboard", version: "1" } };
  const { response, text } = await post(JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params }));
  if (!parseJSON(text)?.result) return { text };
  Object.assign(headers, { "Mcp-Session-Id": response.headers.get("Mcp-Session-Id"), "Mcp-Protocol-Version": parseJSON(text).result.protocolVersion });
  try {
    await post('{"jsonrpc":"2.0","method":"notifications/initialized"}');
    const began = performance.now();
    const answer = await post(`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":${JSON.stringify(tool)},"arguments":${argumentsText}}}`, 300_000);
    return { text: answer.text, took: performance.now() - began };
  } finally {
    send(path, { method: "DELETE", headers }).catch(() => {}); // if this fails, the session expires by itself
  }
}

function exampleArguments({ inputSchema } = {}) {
  const empty = { string: "", number: 0, integer: 0, boolean: false, array: [], object: {} };
  const required = Array.isArray(inputSchema?.required) ? inputSchema.required : [];
  return JSON.stringify(Object.fromEntries(required.map((name) => [name, empty[inputSchema.properties?.[name]?.type] ?? null])), null, 2);
}

function answerView({ tool, text, took }) {
  const { result, error } = parseJSON(text) ?? {};
  const [severity, outcome] = result ? (result.isError ? ["degraded", "tool error"] : ["healthy", "ok"]) : ["unhealthy", words(String(error?.data?.reason ?? "error"))];
  const texts = Array.isArray(result?.content) ? result.content.map((block) => block?.text ?? `[${block?.type}]`) : [error?.message];
  const cut = (long) => visible(String(long ?? "").slice(0, 100_000)) + (long?.length > 100_000 ? "\n[The page shows only the first 100,000 characters.]" : "");
  return section("answer", `Answer for ${visible(tool)}`, h("div.card.note", {},
    h("p", {}, badge(severity, outcome), " ", took && h("span.muted", {}, millis(took))),
    h("pre", {}, cut(texts.join("\n"))),
    h("details", {}, h("summary", {}, "The whole message"), h("pre", {}, cut(text)))));
}

function tryView({ name }) {
  const me = whoAmI();
  const tools = (isAdmin() && use(upstreamPath(name)).data?.catalogue.tools) || [];
  const definitionOf = (tool) => tools.find((definition) => definition.name === tool);
  const chosen = visit.tool ?? currentRoute().params.tool ?? "";
  const asThemself = me.name && !storedToken();
  async function run({ tool, arguments: text, key = "" }, actionVisit) {
    if (parseJSON(text)?.constructor !== Object) throw mistake("arguments", "the arguments must be a JSON object");
    actionVisit.answer = undefined;
    actionVisit.answer = { tool, ...(await callTool(name, tool, text, cleanToken(key))) };
    return `The call of ${tool} has ended.`;
  }
  const confirm = ({ tool }) => definitionOf(tool)?.annotations?.readOnlyHint !== true &&
    { title: `Call ${visible(tool)}?`, text: "It is not known to be read-only, so it may change or delete real data.", unaudited: true };
  function oninput({ target }) {
    visit.tool = target.value;
    redraw();
  }
  return [
    title(`Try a tool of ${name}`, h("a.button.quiet.last", { href: upstreamAddress(name) }, `Back to ${name}`)),
    h("p.lead", {}, asThemself ? `This is a real call, which runs as ${me.email ?? me.name}.` : "This is a real call. It runs with a caller's rights, since a role allows no tools by itself."),
    actionForm({ subject: `try ${name}`, name: "call", label: "Call", confirm, run },
      field("Tool", h("input", { name: "tool", required: true, list: "tool-names", value: chosen, autocomplete: "off", spellcheck: "false", oninput })),
      h("datalist", { id: "tool-names" }, tools.map((tool) => h("option", { value: String(tool.name) }))),
      definitionOf(chosen) && toolCell({ name: "Its definition", definition: definitionOf(chosen) }),
      field("Arguments", h("textarea", { name: "arguments", rows: 5, spellcheck: "false" }, exampleArguments(definitionOf(chosen)))),
      !asThemself && me.client_auth !== "none" && field("A caller's key", h("input", { name: "key", type: "password", autocomplete: "off" }), "It is used for this call, and not kept.")),
    visit.answer && answerView(visit.answer),
  ];
}
