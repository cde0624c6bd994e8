// Uses the dashboard as an operator would, on the scene of conformance_dashboard_test.go. SCREENSHOTS names a folder for pictures.
// Usage: node dashboard.js BASE SWITCHES BROWSER [FLAG...]
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import axe from "axe-core";
import { chromium } from "playwright-core";

const [base, switches, executablePath, ...args] = process.argv.slice(2);
const markup = "<img src=x onerror=alert(1)>";
const desktop = { width: 1280, height: 800 };
const browser = await chromium.launch({ executablePath, args });
const page = await browser.newPage({ viewport: desktop });
const problems = [];
page.on("pageerror", (error) => problems.push(error.stack));
page.on("dialog", () => problems.push("a script has run"));
page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && problems.push(message.text()));
page.on("request", (request) => request.url().startsWith(base) || problems.push(`the page fetched ${request.url()}`));

// The gateway and the scene, as others use them meanwhile.

const flip = async (name) => (await fetch(`${switches}/${name}`, { method: "POST" })).text();
const admin = async (method, path) => (await fetch(base + path, { method, headers: { Authorization: "Bearer admin" } })).json();
const act = (name, action) => admin("POST", `/admin/upstreams/${name}/${action}`);
const stateOf = async (name) => (await admin("GET", `/admin/upstreams/${name}`)).state;
const sessionCount = async () => (await admin("GET", "/admin/sessions?limit=1000")).sessions.length;

async function mcp(upstream, method, params, headers = {}) {
  headers = { Authorization: "Bearer key-of-ci", "Content-Type": "application/json", Accept: "application/json", ...headers };
  await (await fetch(`${base}/mcp/${upstream}`, { method: "POST", headers, body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }) })).text();
}

function call(upstream, name) {
  const _meta = { "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}, "io.modelcontextprotocol/clientInfo": { name: "Editor", version: "1" } };
  return mcp(upstream, "tools/call", { name, _meta }, { "Mcp-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": name });
}

// The page.

const go = (hash) => page.goto(`${base}/ui#/${hash}`);
const shows = (locator, text) => locator.getByText(text).first().waitFor();
const gone = (locator) => locator.waitFor({ state: "detached" });
const button = (name, within = page) => within.getByRole("button", { name, exact: true });
const row = (name) => page.locator(`[data-upstream=${name}]`);
const section = (name) => page.getByRole("region", { name });
const [dialog, main, notices] = [page.getByRole("dialog"), page.getByRole("main"), page.getByRole("alert")];
const nextPoll = (path) => page.waitForResponse((response) => response.url().includes(path));

async function useToken(token) {
  await page.getByLabel("Admin or viewer token").fill(token);
  await page.keyboard.press("Enter");
}

// tabTo presses Tab until the element has the focus, and so fails for one that a keyboard cannot reach.
async function tabTo(locator) {
  await locator.waitFor();
  for (let presses = 0; !(await locator.evaluate((node) => node === document.activeElement)); presses++) {
    assert.ok(presses < 80, `the keyboard does not reach ${locator}`);
    await page.keyboard.press("Tab");
  }
}

async function pressByKeyboard(locator) {
  await tabTo(locator);
  await page.keyboard.press("Enter");
}

async function typeIntoFields(...texts) {
  for (const text of texts) {
    await page.keyboard.type(text);
    await page.keyboard.press("Tab");
  }
}

// audit holds the current view to axe-core, light and dark, at a desk and on a phone.
async function audit(name) {
  await gone(main.getByText("Loading…").first());
  await page.evaluate(axe.source);
  for (const [viewport, colorScheme] of [[desktop, "light"], [{ width: 390, height: 800 }, "dark"]]) {
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    const violations = await page.evaluate(async () => (await axe.run({ resultTypes: ["violations"] })).violations.map((v) => `${v.id}: ${v.nodes[0].html} ${v.nodes[0].failureSummary}`));
    assert.deepEqual(violations, [], `${name} at ${viewport.width} px`);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), viewport.width, `${name} is too wide`);
    if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${viewport.width}.png`, fullPage: true });
  }
  const small = await page.evaluate(() => [...document.querySelectorAll("button, a.button, nav a, td a, select, summary")]
    .filter((node) => node.checkVisibility() && node.getBoundingClientRect().height < 44).map((node) => node.outerHTML));
  assert.deepEqual(small, [], `${name} has targets that are too small for a finger`);
  const overflowing = await page.evaluate(() => [...document.querySelectorAll("td")].filter((cell) => cell.scrollWidth > cell.clientWidth + 1).map((cell) => cell.outerHTML));
  assert.deepEqual(overflowing, [], `${name} has cells that overlap`);
  assert.equal(await page.locator("img").count(), 0);
  await page.setViewportSize(desktop);
  await page.emulateMedia({ colorScheme: "light" });
}

// The steps run in order, on one page.
const steps = {
  async "a wrong token is refused, and a viewer gets no buttons"() {
    const response = await page.goto(`${base}/ui`);
    assert.match(response.headers()["content-security-policy"], /^default-src 'none'; script-src 'sha256-/);
    await useToken("wrong");
    await shows(main, "the token is not valid");
    await audit("sign-in");
    await useToken("viewer");
    await shows(page.getByRole("banner"), "viewer token");
    assert.equal(await page.locator("[data-role]").innerText(), "viewer");
    await row("off-1").waitFor();
    assert.deepEqual(await main.getByRole("button").allInnerTexts(), ["Filter"]);
    await go("upstreams/docs");
    await shows(section("Calls that went wrong"), "error -32602");
    assert.deepEqual(await main.getByRole("button").allInnerTexts(), []);
    assert.equal(await page.getByText("no such customer").count(), 0);
    await go("sessions");
    await shows(main, "This needs the role admin");
  },

  async "signing out and in as an admin"() {
    await button("Sign out").click();
    await page.getByRole("banner").getByRole("link", { name: "Sign in" }).click();
    await page.waitForURL(/sign-in/);
    await useToken("admin");
    await page.getByRole("table", { name: "Sessions" }).waitFor();
    assert.equal(await page.locator("[data-role]").innerText(), "admin");
  },

  async "tool errors and refused calls are counted, and are on a row"() {
    await go("");
    await shows(page.locator("[data-chart=tool_errors]"), /^15 \(/);
    await page.locator("[data-attention=docs] [data-count=tool_errors]").getByText("15").waitFor();
    await row("off-1").locator("[data-count=errors]").getByText("3").waitFor();
    await shows(main, "0 by healing");
    assert.deepEqual(await page.locator(".totals a").allInnerTexts(), ["1 unhealthy", "1 degraded", "1 quarantined", "2 disabled", "195 healthy"]);
    await audit("overview");
    await row("off-1").locator("[data-count=errors]").click();
    await shows(main, "Showing 3.");
    assert.match(await page.getByLabel("Since").inputValue(), /^\d{4}-/);
    await page.goBack();
    await row("docs").getByRole("link", { name: "docs" }).click();
    await shows(section("Calls that went wrong").getByRole("row", { name: markup }), /^10/);
    await shows(page.locator("[data-tool=odd] [data-label='Tool errors']"), "5");
    await audit("upstream");
  },

  async "failed checks are folded, and leave the failed call in sight"() {
    await go("upstreams/flaky");
    await shows(section("Calls that went wrong"), "crash");
    await shows(section("Failed checks").locator("[data-label=Times]"), /^1\d/);
    await go("upstreams/busy");
    assert.equal(await section("Endpoints").getByRole("row").nth(2).getByText("up", { exact: true }).innerText(), "up");
  },

  async "lists say that there is more, and filters stay in sight and in the address"() {
    await go("upstreams");
    await shows(main, "1–50 of 200");
    await page.getByLabel("Name or status").fill("unhealthy");
    await page.keyboard.press("Enter");
    await gone(row("docs"));
    assert.deepEqual(await page.locator("[data-upstream]").evaluateAll((rows) => rows.map((r) => r.dataset.upstream)), ["flaky"]);
    await page.reload();
    assert.equal(await page.getByLabel("Name or status").inputValue(), "unhealthy");
    await page.goBack();
    await row("docs").waitFor();
    assert.equal(await page.getByLabel("Name or status").inputValue(), "");
    await page.getByRole("link", { name: "Next", exact: true }).click();
    await shows(main, "51–100 of 200");

    await page.getByRole("link", { name: "Sessions" }).click();
    await shows(main, "Showing 50, and there are more.");
    await audit("sessions");
    await page.getByRole("link", { name: "Next page" }).click();
    await shows(main, "Showing 12.");
  },

  async "a double-click hits one thing, and a destructive action asks first"() {
    const twice = (locator) => locator.dblclick({ delay: 150 });
    await twice(page.locator("[data-session]").first().getByRole("button"));
    await dialog.waitFor();
    assert.equal(await sessionCount(), 62);
    await audit("question");
    await twice(button("End the session", dialog));
    await shows(main, "Showing 11.");
    assert.equal(await sessionCount(), 61);
    assert.equal(await dialog.count(), 0);

    await go("upstreams?filter=disabled");
    await twice(button("Enable off-1"));
    await gone(row("off-1"));
    await button("Enable off-2").focus();
    await nextPoll("/health");
    assert.deepEqual([await stateOf("off-1"), await stateOf("off-2")], ["active", "disabled"]);
    await page.keyboard.press("Enter");
    await shows(main, "None matches.");
    assert.notEqual(await page.evaluate(() => document.activeElement.tagName), "BODY", "the focus is lost");

    await go("upstreams/team-050");
    await twice(button("Quarantine team-050"));
    await page.keyboard.press("Enter"); // the focus is on Cancel
    await gone(dialog);
    assert.equal(await stateOf("team-050"), "active");
  },

  async "each action has its own state, also by keyboard"() {
    await flip("hang");
    await go("upstreams/slow");
    await button("Refresh tools of slow").click();
    await page.locator("button[aria-disabled=true]").getByText("Refresh tools").waitFor();
    await go("upstreams/team-100");
    await pressByKeyboard(button("Disable team-100"));
    await page.keyboard.press("Shift+Tab");
    await page.keyboard.press("Shift+Tab");
    await page.keyboard.type("by keyboard\n");
    await shows(main, "breakwater enable team-100");
    assert.ok(await page.evaluate(() => document.activeElement.closest("[data-verdict]") !== null), "the focus is lost");
    await flip("release");
    await shows(page.getByRole("status"), "Refresh tools of slow has failed");
    assert.equal(await main.getByText("has failed").count(), 0);
    await page.goBack();
    await shows(main.locator(".alert"), "the index is locked");
  },

  async "Approve covers only what was read"() {
    await go("upstreams/crm");
    const review = section("Awaiting approval");
    await shows(review.locator("ins"), markup);
    await shows(review.locator("del"), "Finds a customer.");
    await flip("change-tools");
    await act("crm", "refresh-tools");
    await shows(review, "Its tools have changed again");
    assert.equal(await review.getByText("unread").count(), 0);
    await audit("review");
    await review.getByRole("button", { name: "Approve" }).click();
    await shows(main.locator(".alert"), "has failed");
    assert.equal((await admin("GET", "/admin/upstreams/crm")).pending.length, 2);
    await button("Show the latest").click();
    await shows(review, "unread");
    await review.getByRole("button", { name: "Approve" }).click();
    await gone(review);

    await go("upstreams/new");
    await shows(review, "write is new");
  },

  async "traffic moves nothing that is being read"() {
    await go("calls");
    const first = page.getByRole("table", { name: "Calls" }).locator("tbody tr").first();
    await first.locator("[data-label=Duration]").click({ clickCount: 3 });
    await page.mouse.move(0, 0);
    const [node, selected] = [await first.elementHandle(), await page.evaluate(() => String(getSelection()))];
    assert.match(selected, /\d/);
    await button("Paused while you read. Show the latest").waitFor();
    assert.ok(await first.evaluate((now, before) => now === before, node));
    assert.equal(await page.evaluate(() => String(getSelection())), selected);
    await button("Paused while you read. Show the latest").click();
    await page.waitForFunction((before) => document.querySelector("tbody tr") !== before, node);

    await page.getByLabel("Upstream", { exact: true }).fill("docs");
    await page.getByLabel("Outcome").selectOption("not_ok");
    await nextPoll("/admin/calls");
    await pressByKeyboard(button("Filter"));
    await shows(main, "Showing 15.");
    await audit("calls");
    const [download] = await Promise.all([page.waitForEvent("download"), button("Download CSV").click()]);
    assert.equal((await readFile(await download.path(), "utf8")).trim().split("\n").length, 16);
    await go("calls?outcome=sideways");
    await shows(main, "outcome: \"sideways\" is none of");
  },

  async "adding, editing and removing an upstream"() {
    await go("add");
    await tabTo(page.getByLabel(/^Name/));
    await typeIntoFields("wiki", await flip("url"), "X-Api-Key: hush-hush", '{"call_timout": "1m"}', "\n");
    await shows(main, 'did you mean "call_timeout"');
    await audit("add");
    await page.getByLabel("Other settings").fill('{"call_timeout": "1m"}');
    await button("Add").click();
    await section("Awaiting approval").getByRole("button", { name: "Approve" }).click();
    await page.getByRole("link", { name: "Edit" }).click();
    assert.equal(await page.getByLabel(/^Headers/).inputValue(), "X-Api-Key: [redacted]");
    await page.getByLabel("Other settings").fill('{"list_timeout": "9s"}');
    await button("Save").click();
    await button("Remove wiki").waitFor();
    const { config, state } = await admin("GET", "/admin/upstreams/wiki");
    assert.deepEqual([state, config.call_timeout, config.list_timeout, Object.keys(config.headers)], ["active", undefined, "9s", ["X-Api-Key"]]);
    await button("Remove wiki").click();
    await button("Remove wiki", dialog).click();
    await shows(page.getByRole("status"), "wiki has been removed");
  },

  async "trying a tool takes a caller's rights"() {
    await go("upstreams/docs");
    await pressByKeyboard(page.getByRole("link", { name: "Try write" }));
    await page.getByLabel(/^Arguments/).fill('{"id": 9007199254740993}');
    for (const [key, answer] of [["key-of-reader", "only read-only tools"], ["key-of-ci", "9007199254740993"]]) {
      await page.getByLabel("A caller's key").fill(key);
      await page.keyboard.press("Enter");
      await button("Call", dialog).click();
      await shows(section("Answer"), answer);
    }
    await audit("try");
  },

  async "tool sets, the snippet, and the other lists"() {
    await pressByKeyboard(page.getByRole("link", { name: "Tool sets" }));
    await pressByKeyboard(page.getByRole("link", { name: "Add a tool set" }));
    await tabTo(page.getByLabel(/^Name/));
    await typeIntoFields("sales", "docs/read\ndocs/absent");
    await pressByKeyboard(button("Add"));
    await shows(section("What its clients list"), "docs__read");
    await shows(main, "No tool matches docs/absent");
    await audit("toolset");
    await fetch(`${base}/admin/toolsets/sales`, { method: "PUT", headers: { Authorization: "Bearer admin" }, body: '{"tools":["docs/write"]}' });
    await button("Save").click();
    await shows(main, "someone else has changed this tool set");
    await pressByKeyboard(page.getByRole("link", { name: "Connect a client" }));
    await shows(main, `'${base}/mcp/sets/sales' --header 'Authorization: Bearer YOUR_KEY'`);
    await tabTo(page.getByLabel(/^Client/));
    await page.keyboard.type("V");
    await shows(main, ".vscode/mcp.json");
    await audit("connect");
    for (const [name, text] of [["Tool sets", "from the config file"], ["Events", "active → disabled"], ["Audit", "by keyboard"], ["People", "None. People appear"]]) {
      await page.getByRole("link", { name: "Overview" }).focus();
      await pressByKeyboard(page.getByRole("navigation").getByRole("link", { name }));
      await shows(main, text);
      await audit(name.toLowerCase().replace(" ", ""));
      await tabTo(button("Filter"));
    }
  },

  async "an outage of the gateway or of Redis is in sight, wherever the page is scrolled to"() {
    await page.setViewportSize({ width: 390, height: 600 });
    await go("upstreams/team-010");
    await shows(section("Failed checks"), "None.");
    await section("Tools").scrollIntoViewIfNeeded();
    const inSight = async (text) => {
      await shows(notices, text);
      const { y, height } = await notices.boundingBox();
      assert.ok(y >= 0 && y + height < 600 && (await page.evaluate(() => scrollY)) > 0);
      assert.equal(await main.evaluate((node) => getComputedStyle(node).filter), "grayscale(1)");
      await shows(section("Failed checks"), "This could not be read");
      assert.equal(await section("Failed checks").getByText("None.").isVisible(), false);
    };
    await page.context().setOffline(true);
    await inSight("Cannot reach the gateway");
    await page.context().setOffline(false);
    await gone(page.getByText("This could not be read").first());
    await flip("stop-redis");
    await inSight("Redis is unavailable");
    await flip("start-redis");
    await gone(notices.getByText("Redis is unavailable"));
    await shows(section("Failed checks"), "None.");
    await page.goBack();
    await shows(main, "People");
  },
};

await act("crm", "approve");
await flip("change-tools");
await act("crm", "refresh-tools");
for (const name of ["off-1", "off-2"]) await act(name, "disable");
for (const [upstream, tool, times] of [["docs", "sorry", 10], ["docs", "odd", 5], ["docs", "read", 20], ["off-1", "read", 3], ["flaky", "crash", 1]]) {
  for (let i = 0; i < times; i++) await call(upstream, tool);
}
await flip("fail-checks");
for (let i = 0; i < 12; i++) await act("flaky", "restart");
for (let i = 0; i < 62; i++) await mcp("team-020", "initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: i ? `Editor ${i}` : markup, version: "1" } });

for (const [name, step] of Object.entries(steps)) {
  console.log(`${Math.round(performance.now() / 1000)} s: ${name}`);
  try {
    await step();
  } catch (error) {
    console.log(problems, await page.locator("body").innerText().then((text) => text.slice(0, 3000)));
    throw error;
  }
  assert.deepEqual(problems, []);
}
await browser.close();
console.log("all worked");
