// What has happened: calls, events and the audit trail.

// dashboard_test.go checks that these lists match the gateway's own.
const gatewayReasons = ["unreachable", "timeout", "upstream_error", "circuit_open", "rate_limited", "needs_reauth", "denied", "too_large", "misconfigured"];
const outcomes = [
  "ok", "not_ok", "failure", "error_answer", "tool_error", "rpc_error", ...gatewayReasons, "throttled", "overloaded", "needs_sign_in", "disabled", "auto_disabled", "quarantined",
  "unapproved", "session_reset", "refused", "store_away", "abandoned", "interrupted", "unfinished",
];
const eventTypes = [
  "admin_state", "connection", "circuit", "outage", "catalogue", "tools_approved", "sign_in", "restarted", "added", "changed", "removed", "restored", "toolset", "store_emptied",
];
const auditSubjects = ["upstream", "toolset", "session", "caller", "backup", "secrets", "browser", "client", "account"];

const sinceFilter = ["since", "Since", "datetime-local"];

// filteredPath returns a function that adds the address's filters, and any further parameters, to a route.
function filteredPath(route, specs) {
  const { params } = currentRoute();
  const values = Object.fromEntries(specs.map(([name]) => [name, params[name]]));
  return (more) => withQuery(route, { ...values, ...more });
}

function downloadButtons(name, path) {
  const download = (format) => async () => {
    const { response, text } = await send(path({ format, limit: 1000 }));
    const href = URL.createObjectURL(new Blob([text]));
    Object.assign(document.createElement("a"), { href, download: `${name}.${format}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
    return response.headers.has("Breakwater-Next") ? `The file has only the latest, at most 1,000. For more, run breakwater ${name} --format ${format}.` : "";
  };
  return h("div.line.last", {}, [["csv", "CSV"], ["jsonl", "JSON Lines"]].map(([format, text]) =>
    actionButton({ subject: `download ${name}`, name: format, label: `Download ${text}`, run: download(format) }, { kind: ".quiet" })));
}

function outcomeBadge({ outcome }) {
  const severities = { ok: "healthy", tool_error: "degraded", rpc_error: "degraded", abandoned: "neutral", interrupted: "neutral", unfinished: "neutral" };
  return badge(severities[outcome] ?? "unhealthy", words(outcome));
}

const narrowTo = (changes, text) => link(sameView({ cursor: "", ...changes }), visible(text));

function callTable(calls) {
  const subject = (c) => [
    c.upstream && [link(upstreamAddress(c.upstream), c.upstream), " / "],
    c.tool ? h("strong", {}, narrowTo({ upstream: c.upstream, tool: c.tool }, c.tool)) : visible(c.method),
    detail(visible(c.error ?? c.cause), c.outcome === "unfinished" && "It is still running, or its instance has died."),
    c.arguments && h("details.small", {}, h("summary", {}, "Arguments"), h("pre", {}, visible(c.arguments))),
  ];
  return table("Calls", [
    ["Time", (c) => clockTime(c.time), ".narrow"],
    ["Outcome", (c) => [outcomeBadge(c), c.saved_by && detail(`saved by ${words(c.saved_by)}`)], ".narrow"],
    ["Call", subject, ".main"],
    ["Caller", (c) => [narrowTo({ caller: c.email ?? c.caller }, c.email ?? c.caller), detail([visible(c.client), c.session].filter(Boolean).join(" · "))], ".wide"],
    ["Duration", (c) => [millis(c.duration_ms), c.waited_ms > 0 && detail(`waited ${millis(c.waited_ms)}`)], ".number"],
  ], calls, (c) => ({ key: c.id }));
}

function callsView() {
  const specs = [["upstream", "Upstream"], ["tool", "Tool"], ["caller", "Caller or email"], ["session", "Session"], ["outcome", "Outcome", outcomes], sinceFilter];
  const path = filteredPath("/admin/calls", specs);
  const { data } = use(path({ cursor: currentRoute().params.cursor, limit: pageSize }));
  return [
    title("Calls", downloadButtons("calls", path)),
    filters(specs),
    data?.dropped > 0 && h("p.alert.degraded", {}, `${plural(data.dropped, "call")} could not be recorded, because Redis was unavailable or too slow.`),
    remotePages({ name: "calls", path, member: "calls", empty: data?.limit === 0 ? "The history is off, since the config has history.limit: 0." : "None. A call appears within 10 s of its end." }, callTable),
  ];
}

function eventsView() {
  const specs = [["upstream", "Upstream"], ["type", "Type", eventTypes], ["class", "Kind of error", gatewayReasons], sinceFilter];
  const severityOfEvent = (e) => (e.class || e.type === "store_emptied" ? "unhealthy" : ["ready", "closed", "active"].includes(e.to) ? "healthy" : "neutral");
  const view = (events) => table("Events", [
    ["Time", (e) => clockTime(e.time), ".narrow"],
    ["Type", (e) => badge(severityOfEvent(e), words(e.type)), ".narrow"],
    ["Upstream", (e) => e.upstream && link(upstreamAddress(e.upstream), e.upstream), ".wide"],
    ["Event", (e) => [e.to && e.type !== "circuit" && h("span.muted", {}, `${e.from} → ${e.to} `), visible(e.message)], ".main"],
  ], events, (e) => ({ key: e.id }));
  return [title("Events"), filters(specs), remotePages({ name: "events", path: filteredPath("/admin/events", specs), member: "events", empty: "None." }, view)];
}

function auditView() {
  const specs = [["actor", "Actor or email"], ["action", "Kind of action", auditSubjects], ["target", "Target"], sinceFilter];
  const path = filteredPath("/admin/audit", specs);
  const view = (entries) => table("Audit trail", [
    ["Time", (e) => clockTime(e.time), ".narrow"],
    ["Actor", (e) => [narrowTo({ actor: e.email ?? e.actor }, e.email ?? e.actor), detail(e.address)], ".wide"],
    ["Action", (e) => [h("strong", {}, e.action), " ", e.target && narrowTo({ target: e.target }, e.target), " ", e.failed && badge("unhealthy", "failed"), detail(visible(e.detail))], ".main"],
    ["Reason", (e) => visible(e.reason), ".wide"],
  ], entries, (e) => ({ key: e.id }));
  return [title("Audit trail", downloadButtons("audit", path)), filters(specs), remotePages({ name: "the audit trail", path, member: "entries", empty: "None." }, view)];
}
