// One upstream: its verdict, actions, endpoints, traffic, tools and errors.

// An action with a warning asks for confirmation first.
const upstreamActions = {
  enable: { text: "Enable" },
  restart: { text: "Restart" },
  "refresh-tools": { text: "Refresh tools", label: (name) => `Refresh tools of ${name}` },
  lazy: { text: "Make lazy", label: (name) => `Make lazy: ${name}` },
  login: { text: "Sign in", label: (name) => `Sign in to ${name}` },
  logout: { text: "Drop tokens", label: (name) => `Drop tokens of ${name}`, warning: "The gateway's sign-in to it ends. Calls that need it fail until someone signs in again." },
  quarantine: { text: "Quarantine", warning: "Its calls are refused until someone approves it again." },
  disable: { text: "Disable", warning: "Its calls are refused, and it is no longer checked." },
};

// loginLinks holds, by upstream, the URL at which the operator approves a login that has been started.
const loginLinks = new Map();

function upstreamAction({ name: subject }, name) {
  const { text, label = () => `${text} ${subject}`, warning } = upstreamActions[name];
  async function run(reason) {
    const u = await api(withQuery(upstreamPath(subject, `/${name}`), { reason }), { method: "POST" });
    loginLinks.set(subject, /^https?:/.test(u.url) && u.url);
    return `${subject}: ${u.health.summary}`;
  }
  return { subject, name, label: label(subject), confirm: warning && { title: `${label(subject)}?`, text: warning }, run };
}

function actionNamesFor(u) {
  if (u.state === "quarantined") return ["refresh-tools", ...(u.connection === "needs_reauth" || actionOf(u.name, "refresh-tools").error ? ["login"] : []), "disable"];
  if (u.state.endsWith("disabled")) return ["enable"];
  const signIn = u.token_expires_at ? ["login", "logout"] : u.health.action === "login" ? ["login"] : [];
  return [...signIn, "restart", "refresh-tools", u.state === "active" ? "lazy" : "enable", "quarantine", "disable"];
}

function upstreamRemoval({ name }) {
  async function run(reason) {
    const actionVisit = visit;
    await api(withQuery(upstreamPath(name), { reason }), { method: "DELETE" });
    navigateIfStillIn(actionVisit, address("upstreams"));
    return `${name} has been removed.`;
  }
  return { subject: name, name: "remove", label: `Remove ${name}`, confirm: { title: `Remove ${name}?`, text: "Its settings, sign-in and callers' accounts are erased." }, run };
}

function upstreamButtons(u, full) {
  const button = (name) => actionButton(upstreamAction(u, name), { text: upstreamActions[name].text, kind: name === u.health.action ? ".primary" : "" });
  const isAdded = full?.source === "api";
  return h("div.line", { tabindex: -1 },
    isAdmin() && actionNamesFor(u).map(button),
    isAdded && [h("a.button", { href: upstreamAddress(u.name, "/edit") }, "Edit"), actionButton(upstreamRemoval(u), { text: "Remove" })],
    h("a.button.quiet", { href: upstreamAddress(u.name, "/try") }, "Try a tool"),
    h("a.button.quiet", { href: address("connect", { route: `/mcp/${u.name}` }) }, "Connect a client"));
}

function factsOf(u, full) {
  const isConnected = ["ready", "unstable"].includes(u.connection) && u.connection_since;
  const facts = [
    ["Address", full?.config.url],
    ["Server", u.server_name && visible(`${u.server_name} ${u.server_version ?? ""}`)],
    ["Protocol", u.protocol],
    ["Circuit", [words(u.circuit), u.retry_at && [", next try ", relative(u.retry_at)]]],
    ["Connected", isConnected && relative(u.connection_since)],
    ["Last check", u.last_check && relative(u.last_check)],
    ["Token expires", u.token_expires_at && relative(u.token_expires_at)],
    ["Defined in", full && (full.source === "api" ? "the admin API" : "the config file")],
  ];
  return h("dl.facts", {}, facts.map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}

function endpointTable(endpoints) {
  const severities = { up: "healthy", restarting: "degraded", down: "unhealthy" };
  return table("Endpoints", [
    ["Status", (e) => badge(severities[e.status], e.status), ".narrow"],
    ["Address", (e) => [e.address, detail(visible(e.detail))], ".main"],
    ["Circuit", (e) => words(e.circuit), ".narrow"],
    ["Latency", (e) => millis(e.latency_ms), ".number"],
  ], endpoints, (e) => ({ key: e.address }));
}

// toolRows puts the tools that were called first, the busiest at the top, and then the rest of the catalogue.
function toolRows(counts, definitions) {
  const rows = new Map(counts.map((tool) => [tool.name, { name: tool.name, counts: tool }]));
  for (const definition of definitions) rows.set(String(definition.name), { ...rows.get(String(definition.name)), name: String(definition.name), definition });
  const order = frozenWhileInUse("tool-list", [...rows.keys()]);
  return [...new Set([...order, ...rows.keys()])].map((name) => rows.get(name)).filter(Boolean);
}

function toolCell({ name, definition }) {
  if (!definition) return h("strong", {}, visible(name));
  return h("details", {},
    h("summary", {}, h("strong", {}, visible(name)), " ", h("span.muted", {}, visible(definition.description).slice(0, 120))),
    h("pre", {}, visible(JSON.stringify(definition, null, 2))));
}

function toolsView(u, full, traffic) {
  const wanted = (currentRoute().params.tool ?? "").toLowerCase();
  const all = toolRows(traffic?.tools ?? [], full?.catalogue.tools ?? []);
  const rows = all.filter(({ name }) => name.toLowerCase().includes(wanted));
  const counted = (member, outcome) => ({ name, counts }) => {
    if (!traffic) return "?";
    return counts?.[member] ? link(callsOfLastHour({ upstream: u.name, tool: name, outcome }), count(counts[member])) : h("span.muted", {}, "0");
  };
  const view = (page) => table("Tools", [
    ["Tool", toolCell, ".main"],
    ["Calls", counted("calls"), ".number"],
    ["Failures", counted("errors", "failure"), ".number"],
    ["Tool errors", counted("tool_errors", "error_answer"), ".number"],
    ["Median", ({ counts }) => counts && millis(counts.p50_ms), ".number"],
    ["95th percentile", ({ counts }) => counts && millis(counts.p95_ms), ".number"],
    full && ["Try", ({ name, definition }) => definition && h("a.button", { href: upstreamAddress(u.name, "/try", { tool: name }), "aria-label": `Try ${name}` }, "Try"), ".narrow.bare"],
  ], page, ({ name }) => ({ key: name, "data-tool": name }));
  return [
    (all.length > 10 || wanted) && filters([["tool", "Name"]]),
    h("div", { id: "tool-list" }, rows.length ? localPages("tools", rows, view) : note(all.length ? "None matches." : full ? "None has been listed." : "None was called in the last hour.")),
    !isAdmin() && detail("These are the tools that were called. Admins also see the others, with their definitions."),
    full?.hidden_tools > 0 && detail(`include_tools or exclude_tools hides ${full.hidden_tools} more.`),
    full?.flaws?.map((flaw) => detail(`On /mcp, ${visible(flaw.name)} is ${flaw.outcome === "mended" ? "mended" : "left out"}: ${visible(flaw.problem)}`)),
    full?.instructions && h("details.card.note", {}, h("summary", {}, "Its instructions for models"), h("pre", {}, visible(full.instructions))),
  ];
}

function foldedTable(name, rows, what) {
  return h("div", { id: name }, table(name, [
    ["Last", (e) => clockTime(e.time), ".narrow"],
    ["Error", what, ".main"],
    ["Times", (e) => [count(e.repeats), e.repeats > 1 && detail("since ", clockTime(e.first))], ".number"],
  ], frozenWhileInUse(name, rows), (e) => ({ key: e.key })));
}

// Failed calls come from the history of calls. The upstream's list of errors is short, and failed checks would push them out.
function failedCallsView(name) {
  visit.since ??= new Date(gatewayNow() - 24 * 3600_000).toISOString();
  return whenRead(use(withQuery("/admin/calls", { upstream: name, outcome: "not_ok", since: visit.since, limit: 200 })), ({ calls, next, limit }) => {
    if (!limit) return note("The history of calls is off.");
    const rows = folded(calls, (c) => JSON.stringify([c.tool, c.method, c.outcome, c.cause, c.error]));
    const what = (c) => [outcomeBadge(c), " ", h("strong", {}, visible(c.tool ?? c.method)), detail(visible(c.error ?? c.cause))];
    return [
      rows.length ? foldedTable("failed-calls", rows.slice(0, 20), what) : none(next ? "None among the latest calls." : "None."),
      (next || rows.length > 20) && h("p.pager", {}, link(address("calls", { upstream: name, outcome: "not_ok" }), "There are more. Show each call")),
    ];
  });
}

function failedChecksView(name) {
  return whenRead(use(upstreamPath(name, "/errors")), ({ events }) => {
    const rows = folded(events.filter((e) => e.type !== "call_failed"), (e) => `${e.type} ${e.message}`);
    return rows.length ? foldedTable("failed-checks", rows, (e) => visible(e.message)) : none("None.");
  });
}

function upstreamView(u) {
  const details = isAdmin() ? use(upstreamPath(u.name)) : {};
  const traffic = use(upstreamPath(u.name, "/traffic"));
  const { summary, detail: why, command } = u.health;
  const loginLink = u.health.action && loginLinks.get(u.name);
  const history = [["calls", "Calls", { upstream: u.name }], ["events", "Events", { upstream: u.name }], ["audit", "Who changed it", { target: u.name }]];
  return [
    title(u.name, statusBadge(u), h("div.line.last", {}, history.map(([path, text, params]) => h("a.button.quiet", { href: address(path, params) }, text)))),
    h("div.card.fields", { "data-verdict": u.name },
      h("div", {}, h("strong", {}, visible(summary)), why && h("p", {}, visible(why)), command && detail("On the command line: ", h("code", {}, command))),
      factsOf(u, details.data),
      upstreamButtons(u, details.data),
      actionErrors(u.name),
      loginLink && h("p.alert.degraded", {}, h("a", { href: loginLink, target: "_blank", rel: "noopener noreferrer" }, "Approve the sign-in at its issuer"), " within 30 minutes.")),
    details.data && reviewView(details.data),
    u.endpoints && section("endpoints", "Endpoints", endpointTable(u.endpoints)),
    section("traffic", "The last hour", whenRead(traffic, charts)),
    section("calls-title", "Calls that went wrong in the last day", failedCallsView(u.name)),
    section("checks-title", "Failed checks and token refreshes", failedChecksView(u.name)),
    section("tools", "Tools, with their calls in the last hour", whenRead(isAdmin() ? details : traffic, () => toolsView(u, details.data, traffic.error ? undefined : traffic.data))),
  ];
}
