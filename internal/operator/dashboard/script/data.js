// Reading from the gateway. A view calls use(path) for each route whose data it shows. A route is polled until no view uses it.

const base = location.pathname.replace(/\/ui\/?$/, "");
const pollEvery = 3000;

const storedToken = () => sessionStorage.getItem("token") ?? "";

// credentials returns the headers that say who is asking. Without a token, Breakwater-Page makes the gateway accept the browser's sign-in cookie.
const credentials = (token = storedToken()) => (token ? { Authorization: `Bearer ${token}` } : { "Breakwater-Page": "dashboard" });

// send resolves to the response and its text. It rejects with an error that has the HTTP status, if there was one.
async function send(path, { method = "GET", body, headers = credentials(), timeout = method === "GET" ? 8000 : 60000 } = {}) {
  let response, text;
  try {
    response = await fetch(base + path, { method, headers, body, signal: AbortSignal.timeout(timeout) });
    text = await response.text();
  } catch (error) {
    const what = error.name === "TimeoutError" ? "did not answer in time" : "cannot be reached";
    throw new Error(`The gateway ${what}.${method === "GET" ? "" : " This may or may not have been done."}`);
  }
  const ahead = Date.parse(response.headers.get("Date")) - Date.now();
  clockSkew = Math.abs(ahead) > 2000 ? ahead : 0;
  if (response.ok) return { response, text };
  const { message = `HTTP ${response.status}: ${text.slice(0, 300)}`, field } = parseJSON(text)?.error ?? {};
  throw Object.assign(new Error(message), { status: response.status, field });
}

function parseJSON(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

async function api(path, options) {
  const answer = parseJSON((await send(path, options)).text || "{}");
  if (!answer) throw new Error("Something other than the gateway has answered, such as a proxy's sign-in page.");
  return answer;
}

// withQuery leaves out the parameters that are empty.
function withQuery(path, params) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return query ? `${path}?${query}` : path;
}

const upstreamPath = (name, rest = "") => `/admin/upstreams/${encodeURIComponent(name)}${rest}`;

// resources holds {data, error, readAt} for each route in use. After an error, data is the last that was read.
const resources = new Map();
const used = new Set();

function use(path) {
  used.add(path);
  if (!resources.has(path)) {
    resources.set(path, {});
    load(path);
  }
  return resources.get(path);
}

// trackingRoutes runs a view, and then forgets the routes that it has not used.
function trackingRoutes(view) {
  used.clear();
  const description = view();
  for (const path of resources.keys()) if (!used.has(path)) resources.delete(path);
  return description;
}

async function load(path) {
  const resource = resources.get(path);
  const began = performance.now();
  const attempt = Symbol();
  resource.attempt = attempt;
  resource.dueAt = Infinity;
  const outcome = await api(path).then((data) => ({ data, error: undefined, readAt: new Date(gatewayNow()).toISOString() }), (error) => ({ error }));
  if (resource.attempt !== attempt) return; // a later load has replaced this one
  const took = outcome.error ? 0 : performance.now() - began; // a search that is costly is repeated less often
  Object.assign(resource, outcome, { dueAt: performance.now() + Math.min(Math.max(pollEvery, 10 * took), 20000) });
  redraw();
}

const reloadAll = () => Promise.all([...resources.keys()].map(load));

function pollWhatIsDue() {
  for (const [path, { dueAt }] of resources) if (!document.hidden && performance.now() >= dueAt) load(path);
}
