
// Polling the gateway, and running the operator's actions.

const base = location.pathname.replace(/\/ui\/?$/, "");
const pollEvery = 3000;
const maxRows = 200;
const page = { token: sessionStorage.getItem("token") ?? "", askForToken: false, details: null };

// api resolves to the body, or rejects with an error that has the HTTP status if there was a response.
async function api(path, method = "GET", body = undefined) {
  const headers = page.token ? { Authorization: `Bearer ${page.token}` } : { "Breakwater-Page": "dashboard" }; // lets the browser's session count
  const response = await fetch(base + path, { method, headers, body, signal: AbortSignal.timeout(method === "GET" ? 8000 : 60000) });
  const ahead = Date.parse(response.headers.get("Date")) - Date.now();
  clockSkew = Math.abs(ahead) > 2000 ? ahead : 0;
  const text = await response.text();
  let answer;
  try {
    answer = JSON.parse(text || "{}");
  } catch {
    answer = null;
  }
  if (response.ok && answer) return answer;
  throw Object.assign(new Error(answer?.error?.message ?? `HTTP ${response.status}: ${text.slice(0, 200)}`), { status: response.status });
}

const needsToken = (error) => error?.status === 401 || error?.status === 403;
const upstreamPath = (name) => `/admin/upstreams/${encodeURIComponent(name)}`;
const getOrError = (path) => api(path).catch((error) => ({ error }));

let polls = 0;
let nextPoll;

async function poll() {
  clearTimeout(nextPoll);
  const thisPoll = ++polls;
  const name = page.details?.name;
  const paths = ["/health", "/admin/traffic", "/admin/events?limit=50", "/admin/sessions?limit=50", "/admin/me"];
  if (name) paths.push(upstreamPath(name), `${upstreamPath(name)}/errors?limit=10`);
  const [health, traffic, events, sessions, me, full, errors] = await Promise.all(paths.map(getOrError));
  if (thisPoll !== polls) return;
  page.failure = health.error;
  if (!me.error) page.me = me;
  if (!health.error) Object.assign(page, { health, traffic, events, sessions, seen: new Date(Date.now() + clockSkew).toISOString() });
  const sameDetails = name && name === page.details?.name;
  if (sameDetails && !health.error) Object.assign(page.details, { full: full.error ? undefined : full, errors: errors.events, loaded: true });
  if (!document.hidden) nextPoll = setTimeout(poll, pollEvery);
  draw();
}

function alerts({ failure, health, seen }) {
  const alert = (severity, title, ...text) => el(`p.alert.${severity}`, {}, el("strong", {}, title), " ", text);
  if (needsToken(failure)) return alert("unhealthy", "Refused:", failure.message);
  if (failure) return alert("unhealthy", "Cannot reach the gateway.", seen ? ["This page was last updated ", liveTime("ago", seen), ". "] : "", "Trying again.");
  return [
    health.store.status !== "ok" && alert("unhealthy", "Redis is unavailable.", health.store.detail),
    health.scheduler.status === "stopped" && alert("degraded", "No scheduler is running.", health.scheduler.detail),
    health.config.status !== "ok" && alert("degraded", "The config file has a problem.", health.config.detail),
  ];
}

// rowsOf returns a list's rows, or a note that says why there are none.
function rowsOf(answer, items, row, empty) {
  if (answer.error) return note(answer.error.status === 401 ? "This needs a token, or a sign-in." : answer.error.message);
  return items.length ? items.map(row) : note(empty);
}

// drawIdentity shows who is signed in, or offers to sign in.
function drawIdentity({ me = {}, token }) {
  const signedIn = Boolean(me.name) && !token;
  $("account").hidden = !signedIn;
  $("account").textContent = me.email ?? me.name ?? "";
  $("sso").hidden = $("sso-link").hidden = !me.sso || signedIn;
}

function draw() {
  const { health, failure, traffic, events, sessions, details } = page;
  const locked = needsToken(failure) || (health && !health.upstreams);
  drawIdentity(page);
  document.body.classList.toggle("offline", Boolean(failure));
  document.querySelector("main").hidden = locked || !health;
  $("sign-in").hidden = !locked && !page.askForToken;
  show($("alerts"), [failure?.message, failure && page.seen, health?.store, health?.scheduler, health?.config], () => alerts(page));
  document.title = failure ? "Unreachable · Breakwater" : health.status === "healthy" ? "Breakwater" : `${health.status} · Breakwater`;
  if (!health) return;
  const levels = ["unhealthy", "degraded", "healthy"];
  show($("totals"), health.totals, () => levels.map((level) => health.totals[level] > 0 && el(`span.badge.${level}`, {}, `${health.totals[level]} ${level}`)));
  if (locked) return;

  $("filter").hidden = health.upstreams.length <= 10;
  const matching = health.upstreams.filter((u) => `${u.name} ${u.health.summary}`.toLowerCase().includes($("filter").value.toLowerCase()));
  const shown = matching.toSorted((a, b) => levels.indexOf(a.health.level) - levels.indexOf(b.health.level)).slice(0, maxRows);
  show($("upstreams"), [shown, matching.length], () => [
    rowsOf({}, shown, (u) => upstreamRow(u, on), health.upstreams.length ? "None matches." : "There are none yet. Add one with breakwater add or breakwater import."),
    matching.length > maxRows && note(`${matching.length - maxRows} more. Use the filter to find them.`),
  ]);
  show($("traffic"), traffic, () => (traffic.error ? el("ul.card.rows", {}, rowsOf(traffic)) : charts(traffic.minutes)));
  show($("events"), events, () => rowsOf(events, events.events, eventRow, "None yet."));
  show($("sessions"), sessions, () => rowsOf(sessions, sessions.sessions, (s) => sessionRow(s, on), "None. Modern clients have no sessions."));

  const entry = details && health.upstreams.find((u) => u.name === details.name);
  if (!entry) return $("details").close();
  if (!details.loaded) return;
  show($("details"), [entry, details], () => detailsOf({ entry, ...details }, on));
  if (!$("details").open) $("details").showModal();
}

let toastTimer;

function toast(text) {
  $("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").textContent = ""), 6000);
}

const on = {
  open(name, more = {}) {
    page.details = { name, ...more };
    return poll();
  },
  close: () => $("details").close(),
  // fix runs the verdict's action. An action that needs reading first, such as approve, opens the details instead.
  async fix({ name, state, health: { action } }) {
    if (!["approve", "configure", "view_logs"].includes(action)) return on.act(name, action);
    await on.open(name);
    if (state === "quarantined" && page.details?.full) await on.act(name, "refresh-tools"); // checks do not list a quarantined upstream's tools
  },
  async act(name, action, digest) {
    if (page.acting) return;
    page.acting = true;
    toast(`${labels[action]}: ${name}…`);
    let outcome = { message: undefined, link: undefined };
    try {
      const u = await api(`${upstreamPath(name)}/${action}`, "POST", action === "approve" && digest ? JSON.stringify({ digest }) : undefined);
      if (/^https?:/.test(u.url)) outcome.link = u.url;
      toast(`${name}: ${u.health.summary}`);
    } catch (error) {
      outcome.message = error.message;
      toast(error.message);
    }
    page.acting = false;
    if (page.details) Object.assign(page.details, outcome);
    await (outcome.link && !page.details ? on.open(name, outcome) : poll());
  },
  async end(id) {
    await api(`/admin/sessions/${encodeURIComponent(id)}`, "DELETE").then(() => toast("The session has ended."), (error) => toast(error.message));
    await poll();
  },
};

$("details").addEventListener("close", () => {
  const name = page.details?.name;
  page.details = null;
  [...document.querySelectorAll("button.name")].find((button) => button.dataset.key === name)?.focus();
});
$("account").href = `${base}/account`;
for (const link of [$("sso"), $("sso-link").firstChild]) {
  link.href = `${base}/oauth/sso/start?next=/ui`;
  link.addEventListener("click", () => sessionStorage.removeItem("token"));
}
$("filter").addEventListener("input", draw);
$("change-token").addEventListener("click", () => {
  page.askForToken = $("sign-in").hidden;
  draw();
  $("token").focus();
});
$("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  Object.assign(page, { token: $("token").value.replace(/[^!-~]/g, ""), askForToken: false });
  sessionStorage.setItem("token", page.token);
  $("token").value = "";
  poll();
});
document.addEventListener("visibilitychange", () => !document.hidden && poll());
poll();
