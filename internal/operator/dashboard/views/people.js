// Who is connected: legacy clients' sessions, and the people and programs that have signed in.

function sessionEnding({ id, client_name, email, caller }) {
  const whose = `${visible(client_name) || "an unnamed client"} (${id.slice(0, 8)})`;
  async function run(reason) {
    await api(withQuery(`/admin/sessions/${id}`, { reason }), { method: "DELETE" });
    return `The session of ${whose} has ended.`;
  }
  const confirm = { title: `End the session of ${whose}?`, text: `The client of ${visible(email ?? caller)} has to open a new one, and loses what upstreams have kept in this one.`, label: "End the session" };
  return { subject: id, name: "end", label: `End the session of ${whose}`, confirm, run };
}

function sessionsView() {
  const specs = [["upstream", "Upstream, or * for /mcp"], ["caller", "Caller"]];
  const view = (sessions) => table("Sessions", [
    ["Client", (s) => [h("strong", {}, visible(s.client_name) || "unnamed"), detail(`${s.id.slice(0, 8)} · version ${visible(s.client_version)} · protocol ${s.protocol}`), actionErrors(s.id)], ".main"],
    ["Caller", (s) => narrowTo({ caller: s.caller }, s.email ?? s.caller), ".wide"],
    ["Route", (s) => (s.upstream === "*" ? "/mcp" : `/mcp/${s.upstream}`), ".wide"],
    ["Opened", (s) => clockTime(s.created), ".narrow"],
    ["Used", (s) => clockTime(s.last_used), ".narrow"],
    ["Actions", (s) => h("div.line", {}, h("a.button.quiet", { href: address("calls", { session: s.id.slice(0, 8) }) }, "Calls"), actionButton(sessionEnding(s), { text: "End" })), ".narrow.bare"],
  ], sessions, (s) => ({ key: s.id, "data-session": s.id }));
  const list = { name: "sessions", path: filteredPath("/admin/sessions", specs), member: "sessions", empty: "None. Clients of the newest protocol have no sessions." };
  return [title("Sessions"), filters(specs), remotePages(list, view)];
}

function callerRemoval({ name, email }) {
  const who = visible(email ?? name);
  async function run(reason) {
    await api(withQuery(`/admin/callers/${encodeURIComponent(name)}`, { reason }), { method: "DELETE" });
    return `The sign-ins, sessions and accounts of ${who} have ended.`;
  }
  const text = "Their clients are signed out, and their accounts at upstreams are erased. To keep them out, also take away their key, or their access at the provider.";
  return { subject: `caller ${name}`, name: "remove", label: `Remove ${who}`, confirm: { title: `Remove ${who}?`, text }, run };
}

function peopleView() {
  const specs = [["search", "Name or email"]];
  const view = (callers) => table("People", [
    ["Caller", (c) => [h("strong", {}, visible(c.email ?? c.name)), c.email && detail(visible(c.name)), actionErrors(`caller ${c.name}`)], ".main"],
    ["Clients", (c) => count(c.clients), ".number"],
    ["Accounts", (c) => c.accounts.join(", "), ".wide"],
    ["Actions", (c) => h("div.line", {}, h("a.button.quiet", { href: address("calls", { caller: c.name }) }, "Calls"), actionButton(callerRemoval(c), { text: "Remove" })), ".narrow.bare"],
  ], callers, (c) => ({ key: c.name }));
  const list = { name: "people", path: filteredPath("/admin/callers", specs), member: "callers", empty: "None. People appear here once they have signed in or connected an account." };
  return [title("People"), filters(specs), remotePages(list, view)];
}
