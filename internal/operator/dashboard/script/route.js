// Addresses. Each view has one after the #, with its filters and its page, so that links and Back work.

function currentRoute() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  return { path, segments: path.split("/"), params: Object.fromEntries(new URLSearchParams(query)) };
}

const address = (path, params = {}) => withQuery(`#/${path}`, params);
const upstreamAddress = (name, rest = "", params = {}) => address(`upstreams/${name}${rest}`, params); // a name needs no escaping

// sameView returns the current address with some parameters changed.
function sameView(changes) {
  const { path, params } = currentRoute();
  return address(path, { ...params, ...changes });
}

// callsOfLastHour leads to the calls behind a count of the traffic.
function callsOfLastHour(params) {
  const minute = 60_000;
  return address("calls", { ...params, since: new Date((Math.floor(gatewayNow() / minute) - 59) * minute).toISOString() });
}

// signInAddress leads back to the current view afterwards.
const signInAddress = () => address("sign-in", { next: currentRoute().path === "sign-in" ? currentRoute().params.next : location.hash });

// addressAfterSignIn is "" for the overview.
function addressAfterSignIn() {
  const { path, params } = currentRoute();
  if (path !== "sign-in") return location.hash;
  return params.next?.startsWith("#/") ? params.next : "";
}

// goOnFrom moves to an address once an action has ended, unless the reader has left the view in which it began.
function goOnFrom(began, to) {
  if (began === visit) location.hash = to;
}

// visit holds what a view remembers, until the reader goes to another.
let visit = {};
