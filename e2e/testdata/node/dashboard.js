// Uses the dashboard as an operator would.
// Usage: node dashboard.js BASE ADMIN_TOKEN VIEWER_TOKEN BROWSER [FLAG...]
import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [base, admin, viewer, executablePath, ...args] = process.argv.slice(2);
const markup = "<img src=x onerror=alert(1)>";
const browser = await chromium.launch({ executablePath, args });
const page = await browser.newPage();
const problems = [];
page.on("pageerror", (error) => problems.push(error.message));
page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && problems.push(message.text()));
page.on("request", (request) => request.url().startsWith(base) || problems.push(`the page fetched ${request.url()}`));

const row = (name) => page.locator(`[data-upstream=${name}]`);
const shows = (locator, text) => locator.getByText(text).first().waitFor();
const details = page.getByRole("dialog");
async function useToken(token) {
  await page.getByLabel("Admin or viewer token").fill(token);
  await page.keyboard.press("Enter");
}

const response = await page.goto(`${base}/ui`);
assert.match(response.headers()["content-security-policy"], /^default-src 'none'; script-src 'sha256-/);
await useToken("wrong");
await shows(page, "the token is not valid");

// A viewer can read but not act. Markup in an error is shown as text.
await useToken(viewer);
await shows(row("broken"), markup);
await shows(page.locator("#traffic"), "Calls");
await row("off").getByRole("button", { name: "Enable" }).click();
await shows(page.getByRole("status"), "needs the admin token");

// The buttons work, by keyboard too.
await page.getByRole("button", { name: "Token" }).click();
await useToken(admin);
await row("off").getByRole("button", { name: "Enable" }).focus();
await page.keyboard.press("Enter");
await row("off").getByRole("button", { name: "Enable" }).waitFor({ state: "detached" });

await row("risky").getByRole("button", { name: "Approve" }).click();
await shows(details, `${markup} is new`);
await details.getByRole("button", { name: "Approve" }).click();
await details.getByText("Awaiting approval").waitFor({ state: "detached" });
await details.getByRole("button", { name: "Disable" }).click();
await shows(details, "breakwater enable risky");
assert.equal(await page.locator("img").count(), 0);
await page.keyboard.press("Escape");
await page.waitForFunction(() => document.activeElement.textContent === "risky");

await page.getByRole("button", { name: "End the session of raw" }).click();
await shows(page.locator("#sessions"), "None.");
await shows(page.locator("#events"), "quarantined → active");

// The page fits a phone, and follows the system's colour scheme.
await page.setViewportSize({ width: 360, height: 740 });
assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
const light = await background();
await page.emulateMedia({ colorScheme: "dark" });
assert.notEqual(await background(), light);

await page.context().setOffline(true);
await shows(page.getByRole("alert"), "Cannot reach the gateway");
await page.context().setOffline(false);
await page.getByText("Cannot reach the gateway").waitFor({ state: "detached" });

assert.deepEqual(problems, []);
await browser.close();
console.log("all worked");
