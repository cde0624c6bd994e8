
// The views of the gateway's responses. The verdict is displayed as the gateway sends it, and never computed here.

const labels = {
  enable: "Enable", disable: "Disable", lazy: "Make lazy", quarantine: "Quarantine", approve: "Approve", restart: "Restart",
  "refresh-tools": "Refresh tools", login: "Sign in", logout: "Sign out", configure: "Configure", view_logs: "View logs",
};

const note = (text) => el("li.muted", {}, text);

function badge({ level, admin_state }) {
  const neutral = level === "healthy" && admin_state !== "enabled";
  return el(`span.badge.${neutral ? "neutral" : level}`, { "data-level": level }, neutral ? admin_state : level);
}

function statsOf(u) {
  const stat = (name, ...value) => el("div", {}, el("dt", {}, name), el("dd", {}, value));
  const connected = ["ready", "unstable"].includes(u.connection) && u.connection_since;
  return el("dl.stats", {},
    stat("Circuit", u.circuit.replace("_", " "), u.retry_at && el("div.small.muted", {}, liveTime("retry", u.retry_at))),
    stat("Connected", connected ? liveTime("since", connected) : "–"),
    stat("Token", u.token_expires_at ? liveTime("expiry", u.token_expires_at) : "–"),
    stat("Calls", count(u.counters.calls), u.counters.failed_calls > 0 && el("div.small.muted", {}, `${count(u.counters.failed_calls)} failed`)));
}

function upstreamRow(u, on) {
  const { summary, detail, action, command } = u.health;
  return el("li.upstream", { "data-upstream": u.name },
    badge(u.health),
    el("div", {},
      el("button.name", { "data-key": u.name, "aria-haspopup": "dialog", click: () => on.open(u.name) }, u.name),
      el("span.summary", {}, summary),
      detail && el("p.muted.small", {}, detail)),
    statsOf(u),
    action && el("button", { "data-key": `${u.name} action`, "data-action": action, title: command, "aria-label": `${labels[action]} ${u.name}`, click: () => on.fix(u) }, labels[action]));
}

function eventRow(e) {
  const alarming = e.class || e.type === "store_emptied";
  const recovered = ["ready", "closed", "active"].includes(e.to);
  const severity = alarming ? "unhealthy" : recovered ? "healthy" : "neutral";
  return el(`li.event.${severity}`, {},
    el("span", {}, e.upstream && el("strong", {}, e.upstream, " "), e.to && e.type !== "circuit" && el("span.muted", {}, `${e.from} → ${e.to} `), e.message),
    el("span.muted.small", {}, liveTime("ago", e.time)));
}

function sessionRow(s, on) {
  const client = s.client_name || "unnamed client";
  return el("li.session", {},
    el("div", {}, el("strong", {}, client), ` on ${s.upstream === "*" ? "/mcp" : s.upstream}`,
      el("p.muted.small", {}, `${s.email ?? s.caller} · opened `, liveTime("ago", s.created), " · used ", liveTime("ago", s.last_used))),
    el("button.quiet", { "data-key": s.id, "aria-label": `End the session of ${client}`, click: () => on.end(s.id) }, "End"));
}

// diff marks the lines that only one of two definitions has, by their longest common subsequence.
function diff(approved, current) {
  const [a, b] = [approved, current].map((tool) => (tool ? JSON.stringify(tool, null, 2).split("\n") : []));
  const comparable = a.length * b.length < 4e6;
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(comparable ? b.length + 1 : 0));
  for (let i = a.length - 1; comparable && i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  }
  const lines = [];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (a[i] === b[j]) {
      lines.push(`  ${a[i++]}\n`);
      j++;
    } else if (i < a.length && !(common[i + 1][j] < common[i][j + 1])) {
      lines.push(el("del.unhealthy", {}, `- ${escapeHidden(a[i++])}`));
    } else {
      lines.push(el("ins.healthy", {}, `+ ${escapeHidden(b[j++])}`));
    }
  }
  return el("pre", {}, lines);
}

// escapeHidden escapes the invisible characters with which a definition could hide text from its reader.
const escapeHidden = (text) => text.replace(/\p{Cf}/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

function toolRow(tool) {
  return el("li", {}, el("details", {},
    el("summary", { "data-key": `tool ${tool.name}` }, el("strong", {}, String(tool.name)), " ", el("span.muted", {}, escapeHidden(String(tool.description ?? "")).slice(0, 160))),
    el("pre", {}, escapeHidden(JSON.stringify(tool, null, 2)))));
}

const flawOutcomes = { mended: "is mended", left_out: "is left out", needs_task: "is left out" };

const flawRow = (flaw) => el("li", {}, el("strong", {}, escapeHidden(flaw.name)), ` ${flawOutcomes[flaw.outcome]}: `, el("span.muted", {}, escapeHidden(flaw.problem)));

function actionsFor(u) {
  const approve = u.pending?.length ? ["approve"] : [];
  const signIn = u.token_expires_at ? ["login", "logout"] : u.health.action === "login" ? ["login"] : [];
  if (u.state === "quarantined") return [...(u.digest ? ["approve"] : []), "refresh-tools", "login", "disable"];
  if (u.state.endsWith("disabled")) return ["enable"];
  return [...approve, ...signIn, "restart", "refresh-tools", u.state === "active" ? "lazy" : "enable", "quarantine", "disable"];
}

function changeLabel({ approved, current }) {
  const isTool = "name" in current;
  if (approved) return isTool ? " has changed" : " have changed";
  return isTool ? " is new" : " are new";
}

// detailsOf builds an upstream's dialog. full is the admin API's view of the upstream, and is missing without the admin token.
function detailsOf({ entry, full, errors, message, link }, on) {
  const u = full ?? entry;
  const about = [u.server_name && `${u.server_name} ${u.server_version ?? ""}`, u.protocol, full?.config.url].filter(Boolean).join(" · ");
  const list = (title, rows, empty) => [el("h3", {}, title), el("ul.card.rows", {}, rows?.length ? rows : note(empty))];
  const button = (action) =>
    el(action === u.health.action ? "button.primary" : "button", { "data-key": action, click: () => on.act(u.name, action, full.digest) }, labels[action]);
  return [
    el("div.heading", {}, el("div.line", {}, el("h2", { id: "details-title" }, u.name), badge(u.health)), el("button.quiet", { "data-key": "close", click: on.close }, "Close")),
    el("p", {}, el("strong", {}, u.health.summary), " ", u.health.detail, " ", u.health.command && el("code", {}, u.health.command)),
    about && el("p.muted.small", {}, about),
    statsOf(u),
    full && el("div.line", {}, actionsFor(u).map(button)),
    message && el("p.alert.unhealthy", { role: "alert" }, message),
    link && el("p.alert.degraded", {}, el("a", { href: link, target: "_blank", rel: "noopener noreferrer", "data-key": "link" }, "Approve the sign-in at its issuer"), " within 30 minutes."),
    full?.pending?.length > 0 && list("Awaiting approval", full.pending.map((change) =>
      el("li", {}, el("strong", {}, change.name), changeLabel(change), diff(change.approved, change.current)))),
    list("Recent errors", errors?.slice(0, 10).map((e) => eventRow({ ...e, upstream: "" })), "None."),
    list("Tools", full?.catalogue.tools.map(toolRow), full ? "None have been listed." : "Tools and actions need the admin token."),
    full?.hidden_tools > 0 && el("p.muted.small", {}, `include_tools or exclude_tools hides ${full.hidden_tools} more.`),
    full?.flaws?.length > 0 && list("On /mcp", full.flaws.map(flawRow)),
    full?.instructions && list("Instructions", [el("li", {}, el("pre", {}, escapeHidden(full.instructions)))]),
  ];
}
