// Each view has an address after the #, which includes its filters and its page, so that links and Back work.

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

// callsOfLastHour returns the address of the calls that the last hour's traffic figures count.
function callsOfLastHour(params) {
  const minute = 60_000;
  return address("calls", { ...params, since: new Date((Math.floor(gatewayNow() / minute) - 59) * minute).toISOString() });
}

// signInAddress returns the address of the sign-in view, which leads back to the current view afterwards.
const signInAddress = () => address("sign-in", { next: currentRoute().path === "sign-in" ? currentRoute().params.next : location.hash });

// addressAfterSignIn is "" for the overview.
function addressAfterSignIn() {
  const { path, params } = currentRoute();
  if (path !== "sign-in") return location.hash;
  return params.next?.startsWith("#/") ? params.next : "";
}

// navigateIfStillIn moves to an address once an action has ended, unless the reader has left the view in which the action began.
function navigateIfStillIn(actionVisit, to) {
  if (actionVisit === visit) location.hash = to;
}

// visit holds the current view's own state. It is replaced by a new object when the reader goes to another view.
let visit = {};
