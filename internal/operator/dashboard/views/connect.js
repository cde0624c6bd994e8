// The snippet that connects a client.

// Each returns where the snippet goes, and the snippet. headers is undefined for a client that needs no key.
const clientSnippets = {
  "Claude Code": (url, headers) => ["Run this:", `claude mcp add --transport http breakwater '${url}'${headers ? ` --header 'Authorization: ${headers.Authorization}'` : ""}`],
  "VS Code": (url, headers) => ["Put this into .vscode/mcp.json:", JSON.stringify({ servers: { breakwater: { type: "http", url, headers } } }, null, 2)],
  Cursor: (url, headers) => ["Put this into .cursor/mcp.json:", JSON.stringify({ mcpServers: { breakwater: { url, headers } } }, null, 2)],
  "Another client": (url, headers) => ["Give it this URL, with the transport streamable HTTP:", headers ? `${url}\nAuthorization: ${headers.Authorization}` : url],
};

const signInAdvice = {
  oauth: "The client opens a browser, where its user signs in.",
  key: "Put a caller's key in place of YOUR_KEY.",
  none: "This gateway asks clients for no credential.",
};

function connectView({ upstreams }) {
  const sets = use("/admin/toolsets").data?.toolsets ?? [];
  const routes = [
    ["/mcp", "All upstreams"], ["/mcp?search", "All upstreams, by search"],
    ...sets.map(({ name }) => [`/mcp/sets/${name}`, `Tool set ${name}`]), ...upstreams.map(({ name }) => [`/mcp/${name}`, `Only ${name}`]),
  ];
  const { params } = currentRoute();
  const [route] = routes.find(([path]) => path === params.route) ?? routes[0]; // a link must not put its own text into a command
  const client = Object.hasOwn(clientSnippets, params.client) ? params.client : "Claude Code";
  const auth = whoAmI().client_auth;
  const [where, snippet] = clientSnippets[client]((whoAmI().public_url ?? location.origin + base) + route, auth === "key" ? { Authorization: "Bearer YOUR_KEY" } : undefined);
  const onchange = ({ target }) => location.replace(sameView({ [target.name]: target.value }));
  async function run() {
    await navigator.clipboard.writeText(snippet);
    return "Copied.";
  }
  return [
    title("Connect a client"),
    h("div.card.fields", {},
      h("form.filters", {}, field("Tools", select("route", route, routes, { onchange })), field("Client", select("client", client, Object.keys(clientSnippets), { onchange }))),
      h("p", {}, where),
      h("pre.snippet", {}, snippet),
      h("div.line", {}, navigator.clipboard && actionButton({ subject: "snippet", name: "copy", label: "Copy", run }), h("span.muted", {}, signInAdvice[auth]))),
  ];
}
