// The overview: what needs attention, the traffic, and every upstream. A verdict is shown as the gateway sends it, and never computed here.

// statusOf returns the verdict's level, or the admin state of an upstream that is switched off, which must not count as healthy.
const statusOf = ({ health }) => (health.level === "healthy" && health.admin_state !== "enabled" ? health.admin_state : health.level);
const statuses = ["unhealthy", "degraded", "quarantined", "disabled", "healthy"];
const severityOf = (status) => (["quarantined", "disabled"].includes(status) ? "neutral" : status);
const statusBadge = (u) => badge(severityOf(statusOf(u)), statusOf(u), { "data-level": u.health.level });

function totalsView(upstreams) {
  const groups = Object.groupBy(upstreams, statusOf);
  return statuses.filter((status) => groups[status]).map((status) =>
    h(`a.badge.${severityOf(status)}`, { key: status, href: address("upstreams", { filter: status }) }, `${count(groups[status].length)} ${status}`));
}

// nextStep offers the verdict's action. If the operator should read something first, it links to the upstream's view instead.
function nextStep(u, traffic) {
  const { action } = u.health;
  const attributes = { "data-action": action || undefined };
  if (!action && !needsAttention(u, traffic)) return undefined;
  if (["enable", "restart"].includes(action) && isAdmin()) return actionButton(upstreamAction(u, action), { text: upstreamActions[action].text, attributes });
  const text = (isAdmin() && { approve: "Review", login: "Sign in" }[action]) || "Details";
  return h("a.button", { href: upstreamAddress(u.name), "aria-label": `${text}: ${u.name}`, ...attributes }, text);
}

function upstreamTable(name, upstreams, traffic, attributeName) {
  const problems = (u, member, outcome) => {
    const n = traffic?.upstreams?.[u.name]?.[member];
    if (!traffic) return "?";
    return n ? h("a", { href: callsOfLastHour({ upstream: u.name, outcome }), "data-count": member }, count(n)) : h("span.muted", {}, "0");
  };
  return table(name, [
    ["Status", statusBadge, ".narrow"],
    ["Upstream", (u) => [h("a.name", { href: upstreamAddress(u.name) }, u.name), h("span.summary", {}, visible(u.health.summary)), detail(visible(u.health.detail)), actionErrors(u.name)], ".main"],
    ["Failures, 1h", (u) => problems(u, "errors", "failure"), ".number"],
    ["Tool errors, 1h", (u) => problems(u, "tool_errors", "error_answer"), ".number"],
    ["Next step", (u) => nextStep(u, traffic), ".narrow.bare"],
  ], upstreams, (u) => ({ key: u.name, [attributeName]: u.name }));
}

// A healthy upstream needs attention once this many of its calls have gone wrong in the last hour. Models cause a few errors all the time.
const manyProblems = 10;

function needsAttention(u, traffic) {
  const { errors = 0, tool_errors = 0 } = traffic?.upstreams?.[u.name] ?? {};
  return statusOf(u) === "healthy" ? errors + tool_errors >= manyProblems : statusOf(u) !== "disabled";
}

function attentionView(upstreams, traffic) {
  const mostShown = 10;
  const needy = upstreams.filter((u) => needsAttention(u, traffic)).toSorted((a, b) => statuses.indexOf(statusOf(a)) - statuses.indexOf(statusOf(b)));
  // While the list is in use its rows keep their order, though their content is always current.
  const names = needy.slice(0, mostShown).map((u) => u.name);
  const shown = [...new Set([...frozenWhileInUse("attention", names), ...names])].map((name) => upstreams.find((u) => u.name === name)).filter(Boolean);
  return h("div", { id: "attention" },
    shown.length ? upstreamTable("Upstreams that need attention", shown, traffic, "data-attention") : note(traffic ? "Nothing needs attention." : "No verdict needs attention. Whether calls go wrong is not known, since the traffic has not been read."),
    needy.length > mostShown && h("p.pager", {}, link(address("upstreams", { filter: "attention" }), `Show all ${count(needy.length)}`)));
}

function savedView({ saved = {} }) {
  const ways = [["waiting", "by waiting for a restart"], ["healing", "by healing a lost session"], ["failing_over", "by failing over to a replica"]];
  const total = ways.reduce((sum, [way]) => sum + (saved[way] ?? 0), 0);
  return h("p.card.saved", {}, h("strong", {}, `${plural(total, "request")} saved`), ways.map(([way, how]) => h("span.muted", {}, `${count(saved[way] ?? 0)} ${how}`)));
}

function upstreamsView(upstreams, traffic) {
  const wanted = (currentRoute().params.filter ?? "").toLowerCase();
  const matches = (u) => {
    if (wanted === "attention") return needsAttention(u, traffic);
    return statuses.includes(wanted) ? statusOf(u) === wanted : `${u.name} ${statusOf(u)} ${u.health.summary}`.toLowerCase().includes(wanted);
  };
  const matching = upstreams.filter(matches);
  return [
    filters([["filter", "Name or status"]], isAdmin() && h("a.button", { href: address("add") }, "Add an upstream")),
    matching.length
      ? localPages("upstreams", matching, (page) => upstreamTable("Upstreams", page, traffic, "data-upstream"))
      : note(upstreams.length ? "None matches." : "There are none yet. Add one here, in the config file, or with breakwater import."),
  ];
}

function overviewView({ upstreams }) {
  const traffic = use("/admin/traffic");
  const current = traffic.error ? undefined : traffic.data;
  return [
    title("Overview"),
    section("attention-title", "Needs attention", attentionView(upstreams, current)),
    section("traffic", "The last hour, on all instances", whenRead(traffic, (report) => [charts(report), savedView(report)])),
    section("all", "Upstreams", upstreamsView(upstreams, current)),
  ];
}

function upstreamListView({ upstreams }) {
  const traffic = use("/admin/traffic");
  return [title("Upstreams"), upstreamsView(upstreams, traffic.error ? undefined : traffic.data)];
}
