// Reviewing an upstream's tools. The view keeps one snapshot until the operator asks for the latest, and Approve sends that snapshot's digest.

// diff marks the lines that only one of two definitions has, by their longest common subsequence.
function diff(approved, current) {
  const [a, b] = [approved, current].map((tool) => (tool ? visible(JSON.stringify(tool, null, 2)).split("\n") : []));
  const comparable = a.length * b.length < 4e6; // beyond that the table would be too large, and lines are matched greedily
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(comparable ? b.length + 1 : 0));
  for (let i = a.length - 1; comparable && i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  }
  const lines = [];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (a[i] === b[j]) {
      lines.push(`  ${a[i++]}\n`);
      j++;
    } else if (i < a.length && !(common[i + 1][j] < common[i][j + 1])) {
      lines.push(h("del.unhealthy", {}, `- ${a[i++]}`));
    } else {
      lines.push(h("ins.healthy", {}, `+ ${b[j++]}`));
    }
  }
  return h("pre", {}, lines);
}

// changesOf returns what awaits approval. For a quarantined upstream without pending changes, that is everything it offers.
function changesOf({ pending = [], catalogue, instructions }) {
  if (pending.length) return pending;
  const tools = catalogue.tools.map((tool) => ({ name: String(tool.name), current: tool }));
  return instructions ? [{ name: "(instructions)", current: { instructions } }, ...tools] : tools;
}

function snapshotOf(u) {
  const changes = changesOf(u);
  const rows = changes.map(({ name, approved, current }, i) => h("li", { key: `${u.digest} ${i}` }, h("details", { open: changes.length <= 10 },
    h("summary", {}, h("strong", {}, visible(name)), approved ? " has changed" : " is new"), diff(approved, current))));
  return { digest: u.digest, list: rows.length ? h("ul.card.rows", {}, rows) : note("No tool has been listed.") };
}

async function listForReview(u, thisVisit) {
  const refresh = upstreamAction(u, "refresh-tools");
  await perform({ ...refresh, run: () => refresh.run("").then(() => "") });
  thisVisit.listed = true;
  redraw();
}

function reviewView(u) {
  if (u.state !== "quarantined" && !u.pending?.length) {
    visit.reviewed = undefined;
    return undefined;
  }
  if (u.state === "quarantined" && u.catalogue.tools.length === 0 && !visit.listed) { // checks do not list a quarantined upstream
    visit.listing ??= setTimeout(listForReview, 0, u, visit);
    return section("review", "Awaiting approval", note("Listing its tools…"));
  }
  visit.reviewed ??= snapshotOf(u);
  const { digest, list } = visit.reviewed;
  async function run() {
    const approved = await api(upstreamPath(u.name, "/approve"), { method: "POST", body: JSON.stringify({ digest }) });
    return `${u.name}: ${approved.health.summary}`;
  }
  function showLatest() {
    visit.reviewed = undefined;
    redraw();
  }
  return section("review", "Awaiting approval", list,
    h("div.line.pager", {},
      actionButton({ subject: u.name, name: "approve", label: `Approve what is shown of ${u.name}`, run }, { text: "Approve", kind: ".primary" }),
      digest !== u.digest && [h("strong", {}, "Its tools have changed again, so what is shown can no longer be approved."), h("button", { onclick: showLatest }, "Show the latest")]));
}
