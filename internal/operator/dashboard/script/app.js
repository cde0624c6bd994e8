// The frame around the views, and the choice of the view.

// Each is [path, name in the navigation, view, whether only an admin can use it]. A view gets the report from /health.
const views = [
  ["", "Overview", overviewView],
  ["upstreams", "Upstreams", upstreamListView],
  ["calls", "Calls", callsView],
  ["events", "Events", eventsView],
  ["audit", "Audit", auditView],
  ["sessions", "Sessions", sessionsView, true],
  ["people", "People", peopleView, true],
  ["toolsets", "Tool sets", toolSetsView],
  ["connect", "Connect", connectView],
  ["add", "", addView, true],
  ["add-toolset", "", () => [title("Add a tool set"), toolSetForm()], true],
  ["sign-in", "", signInView],
];

const problemView = (heading, ...text) => [title(heading), note(text)];
const adminsOnly = () => problemView("Only for admins", "This needs the role admin. ", link(signInAddress(), "Sign in with another token"));

function viewFor({ segments: [first, name, rest = ""] }, report) {
  if (first === "toolsets" && name) return toolSetView(name);
  if (first === "upstreams" && name) {
    const u = report.upstreams.find((entry) => entry.name === name);
    if (!u) return problemView("No such upstream", `There is no upstream called ${name}.`);
    if (rest === "edit") return isAdmin() ? editView(u) : adminsOnly();
    return rest === "try" ? tryView(u) : upstreamView(u);
  }
  const [, , view, forAdmins] = views.find(([path]) => path === first) ?? [];
  if (!view) return problemView("No such page", link(address(""), "Go to the overview"));
  return forAdmins && !isAdmin() ? adminsOnly() : view(report);
}

const isRefusal = (error) => error?.status === 401 || error?.status === 403;

function noticesView({ data, error, readAt }) {
  const notice = (severity, heading, ...text) => h(`p.alert.${severity}`, { key: heading }, h("strong", {}, heading), " ", text);
  if (error && !isRefusal(error)) {
    return notice("unhealthy", "Cannot reach the gateway.", readAt && ["What you see is from ", clockTime(readAt), ". "], error.status && `${error.message} `, "Trying again.");
  }
  return data && [
    data.store.status !== "ok" && notice("unhealthy", "Redis is unavailable.", "Calls go on, but nothing can be changed, and this page may be out of date."),
    data.scheduler.status === "stopped" && notice("degraded", "No scheduler is running.", data.scheduler.detail),
    data.config.status !== "ok" && notice("degraded", "The config file has a problem.", data.config.detail),
  ];
}

function navigationView(route) {
  const offered = views.filter(([, name, , forAdmins]) => name && (!forAdmins || isAdmin()));
  return h("nav", { "aria-label": "Views" }, offered.map(([path, name]) => h("a", { key: path, href: address(path), "aria-current": path === route.segments[0] && "page" }, name)));
}

function pageView() {
  const [health, me, route] = [use("/health"), use("/admin/me"), currentRoute()];
  const isKnown = me.data && (health.data || isRefusal(health.error));
  const lacksRole = isKnown && !me.data.role && (storedToken() || me.data.name);
  const isLocked = isKnown && (isRefusal(health.error) || !health.data.upstreams || lacksRole);
  const isOpen = isKnown && !isLocked;
  const stale = isOpen && (health.error || health.data.store.status !== "ok") ? ".stale" : "";
  function content() {
    if (isOpen) return viewFor(route, health.data);
    return isLocked ? signInView() : title(health.error ? "Unreachable" : "Loading…");
  }
  return [
    h("div.heading.top", {}, h(`p.line.totals${stale}`, {}, isOpen && totalsView(health.data.upstreams)), h("div.line.identity", { tabindex: -1 }, me.data && identityView())),
    isOpen && navigationView(route),
    h("div.notices", { role: "alert" }, noticesView(health)),
    h(`main${stale}`, { tabindex: -1 }, h("div", { key: isOpen ? route.path : "closed" }, content())),
    dialogView(),
    h("p.toast", { role: "status" }, toast),
  ];
}

function draw() {
  const [top, navigation, ...rest] = trackingRoutes(pageView);
  patchKeepingFocus(document.getElementById("top"), [top, navigation]);
  patchKeepingFocus(document.getElementById("page"), rest);
  const { data, error } = resources.get("/health");
  const status = error && !isRefusal(error) ? "Unreachable" : data?.status !== "healthy" && data?.status;
  document.title = [status, document.querySelector("main h2")?.textContent, "Breakwater"].filter(Boolean).join(" · ");
}

let drawIsDue = false;

// redraw schedules a draw, so that several changes in a row share one.
function redraw() {
  if (drawIsDue) return;
  drawIsDue = true;
  setTimeout(() => {
    drawIsDue = false;
    draw();
  });
}

let shownPath = currentRoute().path;

function navigate() {
  const isOtherView = currentRoute().path !== shownPath;
  shownPath = currentRoute().path;
  document.querySelector("dialog").close();
  frozen.clear();
  if (isOtherView) {
    visit = {};
    forgetFormErrors();
  }
  draw();
  for (const form of document.querySelectorAll("form.filters")) form.reset(); // to the values of the address
  if (isOtherView) {
    scrollTo(0, 0);
    document.querySelector("main h2").focus({ preventScroll: true });
  }
}

// The second click of a double-click would hit whatever the first has put in that place.
function ignoreSecondClick(event) {
  const hasJustAsked = confirmation && performance.now() - confirmation.askedAt < 1000; // the click would take the focus from Cancel
  if (event.detail > 1 && (hasJustAsked || event.target.closest("button, a.button"))) {
    event.preventDefault();
    event.stopPropagation();
  }
}

// After a sign-in at the provider, go back to the view that leaveForProvider has stored.
if (sessionStorage.getItem("return") && !location.hash) history.replaceState(null, "", sessionStorage.getItem("return"));
sessionStorage.removeItem("return");
addEventListener("hashchange", navigate);
for (const type of ["mousedown", "click"]) addEventListener(type, ignoreSecondClick, { capture: true });
setInterval(pollWhatIsDue, 250);
draw();
