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

// visit holds what a view remembers, until the reader goes to another.
let visit = {};
