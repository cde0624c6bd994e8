// Uses the consent page, the account page and the dashboard's sign-in, on a phone.
// The gateway has the upstreams "docs", with OAuth, and "metrics", with a secret. SCREENSHOTS names a folder for pictures.
// Usage: node pages.js BASE BROWSER [FLAG...]
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { newPerson, press } from "./person.js";

const [base, executablePath, ...args] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath, args });
const shows = (page, text) => page.getByText(text).first().waitFor();
const problems = [];

async function onPhone(name) {
  const page = await newPerson(browser, name, { viewport: { width: 360, height: 740 }, isMobile: true });
  page.on("console", (message) => page.url().startsWith(base) && /Content Security/.test(message.text()) && problems.push(message.text()));
  page.on("dialog", () => problems.push("a script has run"));
  return page;
}

async function check(page, title) {
  await page.evaluate(axe.source);
  assert.deepEqual(await page.evaluate(async () => (await axe.run()).violations.map((v) => `${v.id}: ${v.nodes[0].html}`)), [], title);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= 360), `${title} is too wide`);
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${title}.png`, fullPage: true });
}

// Another site on the same host, which therefore shares the gateway's cookies.
let otherPage = "";
const other = createServer((_request, response) => response.setHeader("Content-Type", "text/html").end(otherPage)).listen(0, "127.0.0.1");
await once(other, "listening");
const otherSite = `http://127.0.0.1:${other.address().port}`;

const name = `<img src=x onerror=alert(1)> ${"W".repeat(50)}`;
const post = async (path, body) => (await fetch(base + path, { method: "POST", body })).json();
const { client_id } = await post("/oauth/register", JSON.stringify({ client_name: name, redirect_uris: [`${otherSite}/callback`] }));
const [code_verifier, code_challenge] = ["dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk", "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"]; // from RFC 7636
const authorize = `${base}/oauth/authorize?${new URLSearchParams({ client_id, response_type: "code", code_challenge, code_challenge_method: "S256" })}`;

const eli = await onPhone("eli");
await eli.goto(authorize);
await shows(eli, name);
await check(eli, "consent");

// The other site can neither post that form, even with all its fields, nor frame it.
otherPage = `${await eli.locator("form").evaluate((form) => form.outerHTML)}<iframe src="${authorize}"></iframe>`;
await eli.goto(otherSite);
assert.equal(await eli.frameLocator("iframe").getByText("Allow and sign in").count(), 0);
await press(eli, "Allow and sign in");
await shows(eli, "This form was not accepted");
await check(eli, "problem");
problems.length = 0; // the browser has reported the frame

await eli.goto(authorize);
await press(eli, "Allow and sign in");
const code = new URL(eli.url()).searchParams.get("code");
assert.ok((await post("/oauth/token", new URLSearchParams({ grant_type: "authorization_code", client_id, code, code_verifier }))).access_token);

await eli.goto(`${base}/account?connect=docs`);
await check(eli, "sign-in");
await press(eli, "Sign in with your work account");
await shows(eli, "Your AI assistant needs this");
await check(eli, "account");
await press(eli, "Connect");
await shows(eli, "docs is connected");
await eli.getByLabel("API key or token from metrics").fill("key-of-eli");
await Promise.all([eli.waitForEvent("load"), eli.keyboard.press("Enter")]);
await shows(eli, "metrics is connected");
await eli.emulateMedia({ colorScheme: "dark" });
await check(eli, "connected");
await press(eli, "Disconnect");
await shows(eli, "Not connected");
await press(eli, "Revoke");
await shows(eli, "There are none");

// The dashboard: an admin can act, and someone without a role is told so.
await eli.goto(`${base}/ui`);
await shows(eli, "eli@example.com has no role");
const ada = await onPhone("ada");
await ada.goto(`${base}/ui#/sign-in`);
await press(ada, "Sign in with your work account");
await shows(ada, "ada@example.com");
await ada.locator("[data-upstream=off]").getByRole("button", { name: "Enable" }).click();
await ada.locator("[data-upstream=off]").getByRole("button", { name: "Enable" }).waitFor({ state: "detached" });
await ada.getByRole("link", { name: "People" }).click();
await shows(ada.getByRole("table", { name: "People" }), "eli@example.com");
await check(ada, "people");
await ada.goto(`${base}/ui#/upstreams/metrics/try?tool=read`);
await shows(ada, "runs as ada@example.com");
await shows(ada, "Its definition");
await ada.getByRole("button", { name: "Call", exact: true }).click();
await shows(ada.getByRole("region", { name: "Answer" }), "needs sign in"); // Ada has not connected her own account
await ada.getByRole("button", { name: "Sign out" }).click();
await ada.getByRole("banner").getByRole("link", { name: "Sign in" }).waitFor();

assert.deepEqual(problems, []);
await browser.close();
other.close();
console.log("all worked");
