// The parts that several views have.

const link = (href, ...text) => h("a", { href }, text);
const note = (...text) => h("p.card.note.muted", {}, text);
// none says that a list is empty. The style sheet hides it while the list cannot be read.
const none = (text) => h("p.card.note.muted.none", {}, text);
const detail = (...text) => text.some(Boolean) && h("p.muted.small", {}, text);
const badge = (severity, text, attributes = {}) => h(`span.badge.${severity}`, attributes, text);
const field = (label, control, help) => h("label", {}, h("span", {}, label), control, help && h("span.muted.small", {}, help));

const title = (text, ...beside) => h("div.heading.title", {}, h("h2", { tabindex: -1 }, text), beside);
const section = (name, heading, ...content) => h("section", { key: name, "aria-labelledby": name, tabindex: -1 }, h("h3", { id: name }, heading), content);

// select takes its choices as values, or as pairs of a value and a text.
function select(name, chosen, choices, attributes = {}) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, words(choice)]));
  return h("select", { name, ...attributes }, pairs.map(([value, text]) => h("option", { key: value, value, selected: value === chosen }, text)));
}

// whenRead shows a resource through view. If the latest read has failed, the error is shown above the older data.
function whenRead({ data, error }, view) {
  const problem = error?.status === 401 ? ["This needs a sign-in. ", link(signInAddress(), "Sign in")] : `This could not be read: ${error?.message}`;
  return [error && h("p.alert.unhealthy", {}, problem), data ? h(error ? "div.stale" : "div", {}, view(data)) : !error && note("Loading…")];
}

// table takes columns as [heading, cell, class]. On a phone each row becomes a block, with its headings beside the cells.
function table(name, columns, rows, attributesOf) {
  const shown = columns.filter(Boolean);
  const cell = (row) => ([heading, view, kind = ""]) => h(`td${kind}`, { "data-label": heading }, h("div", {}, view(row)));
  return h("table.card", { "aria-label": name },
    h("thead", {}, h("tr", {}, shown.map(([heading, , kind = ""]) => h(`th${kind}`, { scope: "col" }, heading)))),
    h("tbody", {}, rows.map((row) => h("tr", { tabindex: -1, ...attributesOf(row) }, shown.map(cell(row))))));
}

// filters returns a form that puts its values into the address. Each spec is [name, label], optionally followed by choices or a type of input.
function filters(specs, ...beside) {
  const { path, params } = currentRoute();
  // A time is in UTC in the address, so that a link means the same everywhere. Its field has the local time.
  const inField = (name) => (name === "since" && Date.parse(params.since) ? localTime(params.since) : (params[name] ?? ""));
  const inAddress = ([name, value]) => [name, name === "since" && value ? new Date(value).toISOString() : value.trim()];
  const apply = (form) => (location.hash = address(path, Object.fromEntries([...new FormData(form)].map(inAddress))));
  const control = ([name, label, kind = "search"]) => field(label, Array.isArray(kind)
    ? select(name, params[name] ?? "", [["", "Any"], ...new Set([...kind, params[name] ?? kind[0]])])
    : h("input", { name, type: kind, value: inField(name), autocomplete: "off", spellcheck: "false" }));
  function onsubmit(event) {
    event.preventDefault();
    apply(event.target);
  }
  return h("form.filters", { role: "search", onsubmit }, specs.map(control),
    h("div.line", {}, h("button", {}, "Filter"), specs.some(([name]) => params[name]) && h("a.button.quiet", { href: address(path) }, "Clear"), beside));
}

const pageSize = 50;

function pager(name, text, ...links) {
  const shown = links.filter(Boolean).map(([label, changes]) => h("a.button", { key: label, href: sameView(changes) }, label));
  return h("div.heading.pager", { role: "group", "aria-label": `Pages of ${name}`, tabindex: -1 }, h("span.muted", {}, text), h("div.line", {}, shown));
}

// localPages shows one page of a list that has been loaded in full.
function localPages(name, items, view) {
  const last = Math.ceil(items.length / pageSize);
  const page = Math.min(Math.max(Math.trunc(currentRoute().params.page) || 1, 1), last);
  const [from, to] = [(page - 1) * pageSize, Math.min(page * pageSize, items.length)];
  return [
    view(items.slice(from, to)),
    last > 1 && pager(name, `${count(from + 1)}–${count(to)} of ${count(items.length)}`, page > 1 && ["Previous", { page: page - 1 }], page < last && ["Next", { page: page + 1 }]),
  ];
}

// frozen holds what each list last showed. A list that is in use is not updated, so that no row moves under the pointer.
const frozen = new Map();

function unfreezeLists() {
  frozen.clear();
  redraw();
}

function frozenWhileInUse(id, fresh) {
  if (!frozen.has(id) || !isInUse(id)) frozen.set(id, fresh);
  return frozen.get(id);
}

// remotePages shows one page of a list that the gateway pages. member names the list in the answer.
function remotePages({ name, path, member, empty }, view) {
  const { cursor } = currentRoute().params;
  return whenRead(use(path({ cursor, limit: pageSize })), (fresh) => {
    const page = frozenWhileInUse(member, fresh);
    const rows = page[member];
    const isBehind = JSON.stringify(rows) !== JSON.stringify(fresh[member]);
    const more = page.next ? ", and there are more" : "";
    return [
      h("div.heading.status.muted.small", { tabindex: -1 }, h("span", {}, rows.length > 0 && `Showing ${count(rows.length)}${more}.`),
        isBehind && h("button.quiet", { onclick: unfreezeLists }, "Paused while you read. Show the latest")),
      h("div", { id: member, tabindex: -1 }, rows.length ? view(rows, page) : none(page.next ? "None so far. The next page searches further." : empty)),
      (cursor || page.next) && pager(name, "", cursor && ["First page", { cursor: "" }], page.next && ["Next page", { cursor: page.next }]),
    ];
  });
}

// folded merges the items that have the same key into one, with a count. It takes them newest first, and keeps that order.
function folded(items, keyOf) {
  return [...Map.groupBy(items, keyOf)].map(([key, same]) => ({ ...same[0], key, repeats: same.length, first: same.at(-1).time }));
}
