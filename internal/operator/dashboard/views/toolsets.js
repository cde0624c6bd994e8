// Tool sets: the list, and one set with its tools and its form.

const toolSetPath = (name) => `/admin/toolsets/${encodeURIComponent(name)}`;

function toolSetRemoval({ name }) {
  async function run(reason) {
    await api(withQuery(toolSetPath(name), { reason }), { method: "DELETE" });
    return `The tool set ${name} has been removed.`;
  }
  return { subject: `set ${name}`, name: "remove", label: `Remove ${name}`, confirm: { title: `Remove the tool set ${name}?`, text: "Its clients lose all their tools." }, run };
}

const toolSetSummary = (set) => [
  h("code", {}, visible(set.tools.join(" "))),
  set.unmatched && h("p.small.warning", {}, `No tool matches ${visible(set.unmatched.join(" "))}`),
  set.problem && h("p.small.warning", {}, set.problem),
];

function toolSetsView() {
  const wanted = (currentRoute().params.filter ?? "").toLowerCase();
  const view = (sets) => table("Tool sets", [
    ["Name", (set) => [h("a.name", { href: address(`toolsets/${set.name}`) }, set.name), detail(set.source === "file" ? "from the config file" : "from the admin API")], ".wide.first"],
    ["Tools", (set) => [toolSetSummary(set), actionErrors(`set ${set.name}`)], ".main"],
    ["Kind", (set) => [set.read_only && badge("neutral", "read-only"), " ", set.search && badge("neutral", "search")], ".narrow"],
    ["Actions", (set) => h("div.line", {},
      h("a.button.quiet", { href: address("connect", { route: `/mcp/sets/${set.name}` }) }, "Connect"),
      isAdmin() && set.source === "api" && actionButton(toolSetRemoval(set), { text: "Remove" })), ".narrow.bare"],
  ], sets, (set) => ({ key: set.name }));
  return [
    title("Tool sets"),
    filters([["filter", "Name or pattern"]], isAdmin() && h("a.button", { href: address("add-toolset") }, "Add a tool set")),
    whenRead(use("/admin/toolsets"), ({ toolsets }) => {
      const matching = toolsets.filter((set) => `${set.name} ${set.tools.join(" ")}`.toLowerCase().includes(wanted));
      return matching.length ? localPages("tool sets", matching, view) : note(toolsets.length ? "None matches." : "None. A tool set gives a client only the tools for one job.");
    }),
  ];
}

const settingsOf = ({ tools, read_only, search, instructions }) => JSON.stringify([tools, read_only, search, instructions]);

// toolSetForm edits a set, or adds one if there is none.
function toolSetForm(set) {
  async function run({ name = set.name, tools, read_only, search, instructions, reason }, actionVisit) {
    if (!set && (await api("/admin/toolsets")).toolsets.some((other) => other.name === name)) throw mistake("name", `there is already a tool set called ${name}`);
    if (set && settingsOf(await api(toolSetPath(name))) !== settingsOf(set)) throw new Error("someone else has changed this tool set meanwhile; reload the page to see how");
    const body = JSON.stringify({ tools: tools.split(/[\s,]+/).filter(Boolean), read_only: Boolean(read_only), search: Boolean(search), instructions });
    actionVisit.edited = await api(withQuery(toolSetPath(name), { reason }), { method: "PUT", body });
    navigateIfStillIn(actionVisit, address(`toolsets/${name}`));
    return `The tool set ${name} has been saved.`;
  }
  const box = (name, text) => h("label.line", {}, h("input", { type: "checkbox", name, checked: set?.[name] }), text);
  return actionForm({ subject: `set form ${set?.name}`, name: "save", label: set ? "Save" : "Add", run },
    !set && nameField(),
    field("Tools", h("textarea", { name: "tools", rows: 4, required: true, spellcheck: "false" }, set?.tools.join("\n")), "One UPSTREAM/TOOL pattern on each line, such as docs/* or crm/get_*."),
    box("read_only", "Only the tools that are marked read-only"),
    box("search", "List three search tools in place of all"),
    field("Instructions for the model (optional)", h("textarea", { name: "instructions", rows: 2 }, set?.instructions)),
    reasonField());
}

function toolSetView(name) {
  const listing = ({ tools, bytes }) => [
    detail(`${plural(tools.length, "tool")}, ${(bytes / 1000).toFixed(1)} KB`),
    localPages("tools", tools, (page) => table("Tools", [["Tool", (definition) => toolCell({ name: definition.name, definition }), ".main"]], page, (tool) => ({ key: tool.name }))),
  ];
  return [
    title(`Tool set ${name}`, h("a.button.quiet.last", { href: address("connect", { route: `/mcp/sets/${name}` }) }, "Connect a client")),
    whenRead(use(toolSetPath(name)), (set) => [
      h("div.card.note", {}, toolSetSummary(set), set.source === "file" && detail("It comes from the config file, and is changed there.")),
      isAdmin() && set.source === "api" && section("edit", "Settings", toolSetForm((visit.edited ??= set))),
      isAdmin() && section("listing", "What its clients list", whenRead(use(withQuery("/admin/tools", { set: name })), listing)),
    ]),
  ];
}
