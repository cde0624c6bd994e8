// Who is using the dashboard, and signing in and out.

const whoAmI = () => use("/admin/me").data ?? {};
const isAdmin = () => whoAmI().role === "admin";

// cleanToken removes a leading "Bearer", spaces and invisible characters, which are often copied with a token.
const cleanToken = (text) => text.replace(/^\s*Bearer\s/i, "").replace(/[^!-~]/g, "");

// useToken also forgets all that was read with the old credential.
function useToken(token) {
  sessionStorage.setItem("token", token);
  resources.clear();
  actions.clear();
  visit = {};
  unfreezeLists();
}

function leaveForProvider() {
  sessionStorage.removeItem("token");
  sessionStorage.setItem("return", addressAfterSignIn());
}

const providerLink = (kind, text) => h(`a.button${kind}`, { href: `${base}/oauth/sso/start?next=/ui`, onclick: leaveForProvider }, text);

async function signOut() {
  try {
    if (!storedToken()) await api("/admin/me", { method: "DELETE" });
  } finally {
    useToken("");
  }
  return "You have signed out.";
}

function identityView() {
  const { name, email, role } = whoAmI();
  if (!name) return [role === "admin" ? h("span.muted", {}, "Open to this machine, as admin") : h("a.button", { href: signInAddress() }, "Sign in")];
  const shown = visible(email ?? name);
  return [
    storedToken() ? h("span", {}, shown) : link(`${base}/account`, shown),
    badge("neutral", role ?? "no role", { "data-role": role ?? "" }),
    actionButton({ subject: "me", name: "sign-out", label: "Sign out", run: signOut }, { kind: ".quiet" }),
  ];
}

function signInView() {
  const { name, email, role, sso } = whoAmI();
  async function run(values) {
    const token = cleanToken(values.token);
    const me = await api("/admin/me", { headers: credentials(token || "-") });
    if (!me.name) throw mistake("token", "the token is not valid");
    if (!me.role) throw mistake("token", `${me.email ?? me.name} has no role here`);
    useToken(token);
    if (currentRoute().path === "sign-in") location.replace(addressAfterSignIn() || address(""));
    return `You are signed in, with the role ${me.role}.`;
  }
  return h("div.sign-in", {},
    title("Sign in"),
    name && !role && h("p.alert.degraded", {}, `${visible(email ?? name)} has no role here. Ask whoever runs the gateway for one.`),
    !name && storedToken() && h("p.alert.degraded", {}, "The gateway no longer accepts your token."),
    sso && h("p.lead", {}, providerLink(".primary", "Sign in with your work account")),
    actionForm({ subject: "token", name: "use", label: "Sign in", run },
      field("Admin or viewer token", h("input", { name: "token", type: "password", required: true, autocomplete: "current-password" }), "An admin's key works too. It is kept in this tab.")));
}
