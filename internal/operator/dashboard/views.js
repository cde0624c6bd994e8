
// What the page shows of the gateway's answers. The verdict is displayed as it comes, and never worked out here.

const labels = {
  enable: "Enable", disable: "Disable", lazy: "Make lazy", quarantine: "Quarantine", approve: "Approve", restart: "Restart",
  "refresh-tools": "Refresh tools", login: "Sign in", logout: "Sign out", configure: "Configure", view_logs: "View logs",
};

const note = (text) => el("li.muted", {}, text);

function badge({ level, admin_state }) {
  const aside = level === "healthy" && admin_state !== "enabled";
  return el(`span.badge.${aside ? "aside" : level}`, { "data-level": level }, aside ? admin_state : level);
}

function facts(u) {
  const fact = (name, ...value) => el("div", {}, el("dt", {}, name), el("dd", {}, value));
  const connected = ["ready", "unstable"].includes(u.connection) && u.connection_since;
  return el("dl.facts", {},
    fact("Circuit", u.circuit.replace("_", " "), u.retry_at && el("div.small.muted", {}, when("retry", u.retry_at))),
    fact("Connected", connected ? when("since", connected) : "–"),
    fact("Token", u.token_expires_at ? when("expiry", u.token_expires_at) : "–"),
    fact("Calls", count(u.counters.calls), u.counters.failed_calls > 0 && el("div.small.muted", {}, `${count(u.counters.failed_calls)} failed`)));
}

function upstreamRow(u, on) {
  const { summary, detail, action, command } = u.health;
  return el("li.upstream", { "data-upstream": u.name },
    badge(u.health),
    el("div", {},
      el("button.name", { "data-key": u.name, "aria-haspopup": "dialog", click: () => on.open(u.name) }, u.name),
      el("span.summary", {}, summary),
      detail && el("p.muted.small", {}, detail)),
    facts(u),
    action && el("button", { "data-key": `${u.name} action`, "data-action": action, title: command, "aria-label": `${labels[action]} ${u.name}`, click: () => on.mend(u) }, labels[action]));
}

function eventRow(e) {
  const tone = e.class || e.type === "store_emptied" ? "unhealthy" : ["ready", "closed", "active"].includes(e.to) ? "healthy" : "aside";
  return el(`li.event.${tone}`, {},
    el("span", {}, e.upstream && el("strong", {}, e.upstream, " "), e.to && e.type !== "circuit" && el("span.muted", {}, `${e.from} → ${e.to} `), e.message),
    el("span.muted.small", {}, when("ago", e.time)));
}

function sessionRow(s, on) {
  const client = s.client_name || "unnamed client";
  return el("li.session", {},
    el("div", {}, el("strong", {}, client), ` on ${s.upstream === "*" ? "/mcp" : s.upstream}`,
      el("p.muted.small", {}, `${s.caller} · opened `, when("ago", s.created), " · used ", when("ago", s.last_used))),
    el("button.quiet", { "data-key": s.id, "aria-label": `End the session of ${client}`, click: () => on.end(s.id) }, "End"));
}

// difference marks the lines that only one of two definitions has, by their longest common subsequence.
function difference(approved, current) {
  const [a, b] = [approved, current].map((tool) => (tool ? JSON.stringify(tool, null, 2).split("\n") : []));
  const comparable = a.length * b.length < 4e6;
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(comparable ? b.length + 1 : 0));
  for (let i = a.length - 1; comparable && i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  }
  const lines = [];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (a[i] === b[j]) lines.push(`  ${a[i++]}\n`), j++;
    else if (i < a.length && !(common[i + 1][j] < common[i][j + 1])) lines.push(el("del.unhealthy", {}, `- ${visible(a[i++])}`));
    else lines.push(el("ins.healthy", {}, `+ ${visible(b[j++])}`));
  }
  return el("pre", {}, lines);
}

// visible spells out the characters with which a definition could hide text from its reader.
const visible = (text) => text.replace(/\p{Cf}/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

function toolRow(tool) {
  return el("li", {}, el("details", {},
    el("summary", { "data-key": `tool ${tool.name}` }, el("strong", {}, String(tool.name)), " ", el("span.muted", {}, visible(String(tool.description ?? "")).slice(0, 160))),
    el("pre", {}, visible(JSON.stringify(tool, null, 2)))));
}

function actionsFor(u) {
  const approve = u.pending?.length ? ["approve"] : [];
  const signIn = u.token_expires_at ? ["login", "logout"] : u.health.action === "login" ? ["login"] : [];
  if (u.state === "quarantined") return [...(u.digest ? ["approve"] : []), "refresh-tools", "login", "disable"];
  if (u.state.endsWith("disabled")) return ["enable"];
  return [...approve, ...signIn, "restart", "refresh-tools", u.state === "active" ? "lazy" : "enable", "quarantine", "disable"];
}

// detailsOf takes what only the admin token can read as full, which may be missing.
function detailsOf({ entry, full, errors, message, link }, on) {
  const u = full ?? entry;
  const about = [u.server_name && `${u.server_name} ${u.server_version ?? ""}`, u.protocol, full?.config.url].filter(Boolean).join(" · ");
  const list = (title, rows, empty) => [el("h3", {}, title), el("ul.card.rows", {}, rows?.length ? rows : note(empty))];
  const button = (action) => el(action === u.health.action ? "button.primary" : "button", { "data-key": action, click: () => on.act(u.name, action, full.digest) }, labels[action]);
  return [
    el("div.heading", {}, el("div.line", {}, el("h2", { id: "details-title" }, u.name), badge(u.health)), el("button.quiet", { "data-key": "close", click: on.close }, "Close")),
    el("p", {}, el("strong", {}, u.health.summary), " ", u.health.detail, " ", u.health.command && el("code", {}, u.health.command)),
    about && el("p.muted.small", {}, about),
    facts(u),
    full && el("div.line", {}, actionsFor(u).map(button)),
    message && el("p.alert.unhealthy", { role: "alert" }, message),
    link && el("p.alert.degraded", {}, el("a", { href: link, target: "_blank", rel: "noopener noreferrer", "data-key": "link" }, "Approve the sign-in at its issuer"), " within 30 minutes."),
    full?.pending?.length > 0 && list("Awaiting approval", full.pending.map((change) =>
      el("li", {}, el("strong", {}, change.name), change.approved ? " has changed" : " is new", difference(change.approved, change.current)))),
    list("Recent errors", errors?.slice(0, 10).map((e) => eventRow({ ...e, upstream: "" })), "None."),
    list("Tools", full?.catalogue.tools.map(toolRow), full ? "None have been listed." : "Tools and actions need the admin token."),
  ];
}
