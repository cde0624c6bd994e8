// Adding an upstream, and changing one that was added.

const nameField = () => field("Name", h("input", { name: "name", required: true, maxlength: 64, pattern: "[A-Za-z0-9][A-Za-z0-9_\\-]*", autocomplete: "off" }), "Letters, digits, hyphens and underscores.");
const reasonField = () => field("Reason, for the audit trail (optional)", h("input", { name: "reason", maxlength: 500, autocomplete: "off" }));

function parseHeaders(text) {
  const pairs = text.split("\n").filter((line) => line.trim()).map((line, i) => {
    const [, name, value] = /^\s*([^:\s]+)\s*:(.*)$/s.exec(line) ?? [];
    if (!name) throw mistake("headers", `header ${i + 1} does not have the form Name: value`);
    return [name, value.trim()];
  });
  return pairs.length ? Object.fromEntries(pairs) : undefined;
}

function parseSettings(text) {
  const settings = parseJSON(text.trim() || "{}");
  if (settings?.constructor !== Object) throw mistake("settings", 'the other settings must be a JSON object, such as {"call_timeout": "1m"}');
  return settings;
}

// changesTo returns the keys that differ, with null for each that was removed. The rest are not sent, since another operator may have changed them.
function changesTo(before, after) {
  const differs = (key) => JSON.stringify(before[key]) !== JSON.stringify(after[key]);
  return Object.fromEntries(Object.keys({ ...before, ...after }).filter(differs).map((key) => [key, after[key] ?? null]));
}

// upstreamForm edits an upstream's config, or adds an upstream if there is no name.
function upstreamForm(name, config = {}) {
  const { url, headers = {}, ...settings } = config;
  async function run(values, actionVisit) {
    const definition = { ...parseSettings(values.settings), url: values.url.trim(), headers: parseHeaders(values.headers) };
    const [path, method, body] = name ? [upstreamPath(name), "PUT", changesTo(config, definition)] : ["/admin/upstreams", "POST", { ...definition, name: values.name }];
    if (Object.keys(body).length === 0) return "Nothing has changed.";
    const saved = await api(withQuery(path, { reason: values.reason }), { method, body: JSON.stringify(body) });
    await reloadAll(); // the next view needs the upstream in /health
    navigateIfStillIn(actionVisit, upstreamAddress(saved.name));
    return `${saved.name} has been ${name ? "changed" : "added"}.`;
  }
  const headerLines = Object.entries(headers).map((pair) => pair.join(": ")).join("\n");
  return actionForm({ subject: `upstream form ${name}`, name: "save", label: name ? "Save" : "Add", run },
    !name && nameField(),
    field("URL", h("input", { name: "url", required: true, value: url, inputmode: "url", autocomplete: "off", spellcheck: "false" }), "Its streamable HTTP endpoint, such as https://docs.example.com/mcp."),
    field("Headers (optional)", h("textarea", { name: "headers", rows: 2, spellcheck: "false" }, headerLines), `One on each line, as Name: value.${name ? " [redacted] keeps the stored secret. With a new host, give each secret again or delete its line." : ""}`),
    field("Other settings (optional)", h("textarea", { name: "settings", rows: 4, spellcheck: "false" }, Object.keys(settings).length > 0 && JSON.stringify(settings, null, 2)),
      'Keys of the config file as JSON, such as {"call_timeout": "1m"}.'),
    reasonField());
}

const addView = () => [title("Add an upstream"), h("p.lead", {}, "It starts quarantined. You review its tools next, and clients get them once you approve."), upstreamForm()];

function editView({ name }) {
  function form({ source, config }) {
    if (source !== "api") return note("It comes from the config file, and is changed there.");
    visit.config ??= config; // the edit is compared with the config as it was when the form opened
    return upstreamForm(name, visit.config);
  }
  return [title(`Edit ${name}`, h("a.button.quiet.last", { href: upstreamAddress(name) }, `Back to ${name}`)), whenRead(use(upstreamPath(name)), form)];
}
